#include "train/report/Plot.h"

#include "ir/Diagnostic.h"
#include "train/files/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cmath>

namespace gradus {
namespace {

using Point = Plot::Point;

constexpr double Width = 820, PanelHeight = 270;
/// The frame of the curves within a panel.
constexpr double Left = 72, Right = Width - 130, Top = 36, Bottom = PanelHeight - 46;
/// A curve has at most this even number of points; fewer than `MarkedPoints` each get a dot.
constexpr size_t MaxPoints = 1000, MarkedPoints = 40;
/// Keeps the arithmetic on an axis finite.
constexpr double MaxMagnitude = 1e300;
constexpr const char *Colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};
constexpr const char *TrainingSet = "training";

std::string escaped(StringRef text) {
  std::string printable = toUtf8(text), result;
  std::ranges::replace_if(printable, [](unsigned char byte) { return byte < ' '; }, '?');
  llvm::raw_string_ostream out(result);
  llvm::printHTMLEscaped(printable, out);
  return result;
}

std::string label(double value) {
  bool isWhole = value == std::round(value) && std::abs(value) < 1e9;
  return gradus::format("{0}", llvm::format(isWhole ? "%.0f" : "%.5g", value + 0.0));
}

/// Maps values to the range 0 to 1, linearly or by their logarithm, between round ends.
class Axis {
public:
  /// `base` is 0 for a linear axis.
  Axis(double least, double most, double base, double finestTick = 0) : base(base) {
    low = transform(least);
    high = transform(most);
    if (high - low <= 1e-4 * std::abs(high)) {
      double margin = base || high == 0 ? 1 : std::abs(high) / 100;
      low -= margin;
      high += margin;
    }
    double rough = std::max((high - low) / 6, base ? 1 : finestTick);
    double decade = std::pow(10, std::floor(std::log10(rough)));
    tick = decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
    low = std::floor(low / tick) * tick;
    high = std::ceil(high / tick) * tick;
  }

  double fraction(double value) const { return (transform(value) - low) / (high - low); }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int index = 0; index <= std::round((high - low) / tick); ++index) {
      double at = (std::round(low / tick) + index) * tick;
      values.push_back(base ? std::pow(base, at) : at);
    }
    return values;
  }

private:
  double transform(double value) const { return base ? std::log2(value) / std::log2(base) : value; }

  double base, low, high, tick;
};

/// A loss that spans more than two decades gets a logarithmic axis.
Axis valueAxis(const Plot::Curves &curves, double base) {
  double least = MaxMagnitude, most = -MaxMagnitude;
  for (const auto &[set, curve] : curves) {
    for (const Point &point : curve.points()) {
      least = std::min(least, point.value);
      most = std::max(most, point.value);
    }
  }
  if (least > most)
    return {0, 1, 0};
  return {least, most, least > 0 && (base == 2 || most > 100 * least) ? base : 0};
}

class Painter {
public:
  Painter(raw_ostream &out, int64_t lastStep) : out(out), steps(0, lastStep, 0, /*finestTick=*/1) {}

  void panel(StringRef title, const Plot::Curves &curves, double base) {
    Axis values = valueAxis(curves, base);
    out << gradus::format("<g transform=\"translate(0 {0})\">\n", PanelHeight * panelCount++);
    text(Left, Top - 12, "font-size=\"15\" font-weight=\"bold\"", title);
    text((Left + Right) / 2, Bottom + 36, "text-anchor=\"middle\"", "step");
    for (double step : steps.ticks()) {
      gridLine(x(step), Top, x(step), Bottom);
      text(x(step), Bottom + 17, "text-anchor=\"middle\"", label(step));
    }
    for (double value : values.ticks()) {
      gridLine(Left, y(values, value), Right, y(values, value));
      text(Left - 7, y(values, value) + 4, "text-anchor=\"end\"", label(value));
    }
    for (auto [row, entry] : llvm::enumerate(curves)) {
      const char *colour = colourOf(entry.first);
      curve(entry.second.points(), values, colour);
      text(Right + 14, Top + 12 + 18 * row, gradus::format("fill=\"{0}\" font-weight=\"bold\"", colour), entry.first);
    }
    out << "</g>\n";
  }

private:
  double x(double step) const { return Left + (Right - Left) * steps.fraction(step); }
  static double y(const Axis &axis, double value) { return Bottom - (Bottom - Top) * axis.fraction(value); }

  const char *colourOf(const std::string &set) {
    return Colours[colours.try_emplace(set, colours.size()).first->second % std::size(Colours)];
  }

  void text(double x, double y, StringRef style, StringRef content) {
    out << gradus::format("<text x=\"{0:F1}\" y=\"{1:F1}\" {2}>{3}</text>\n", x, y, style, escaped(content));
  }

  void gridLine(double x1, double y1, double x2, double y2) {
    out << gradus::format("<path d=\"M{0:F1} {1:F1}L{2:F1} {3:F1}\" stroke=\"#ddd\"/>\n", x1, y1, x2, y2);
  }

  void curve(ArrayRef<Point> points, const Axis &values, const char *colour) {
    out << gradus::format("<polyline fill=\"none\" stroke=\"{0}\" stroke-width=\"1.6\" points=\"", colour);
    for (const Point &point : points)
      out << gradus::format("{0:F1},{1:F1} ", x(point.step), y(values, point.value));
    out << "\"/>\n";
    if (points.size() < MarkedPoints)
      for (const Point &point : points)
        out << gradus::format("<circle cx=\"{0:F1}\" cy=\"{1:F1}\" r=\"2.6\" fill=\"{2}\"/>\n", x(point.step),
                              y(values, point.value), colour);
  }

  raw_ostream &out;
  Axis steps;
  int panelCount = 0;
  std::map<std::string, size_t> colours = {{TrainingSet, 0}};
};

} // namespace

void Plot::Curve::add(int64_t step, double value) {
  if (valuesInLast == valuesPerPoint) {
    if (means.size() == MaxPoints) {
      for (size_t index = 0; index < MaxPoints; index += 2)
        means[index / 2] = {means[index + 1].step, (means[index].value + means[index + 1].value) / 2};
      means.resize(MaxPoints / 2);
      valuesPerPoint *= 2;
    }
    means.emplace_back();
    valuesInLast = 0;
  }
  Point &mean = means.back();
  mean = {static_cast<double>(step), mean.value + (value - mean.value) / ++valuesInLast};
}

void Plot::add(const std::string &panel, const std::string &set, int64_t step, double value) {
  if (std::abs(value) < MaxMagnitude)
    panels[panel][set].add(step, std::abs(value) < 1 / MaxMagnitude ? 0 : value);
}

void Plot::add(const Report &report) {
  lastStep = std::max(lastStep, report.step);
  add("loss", TrainingSet, report.step, report.loss);
  for (const auto &[key, value] : report.scores) {
    auto [kind, rest] = StringRef(key).split('.');
    auto [set, score] = kind == "valid" ? rest.split('.') : std::pair(StringRef(TrainingSet), rest);
    add(score.str(), set.str(), report.step, value);
  }
  if (report.lossScale > 0 && report.lossScale < MaxMagnitude)
    lossScale[TrainingSet].add(report.step, report.lossScale);
}

void Plot::writeSvg(raw_ostream &out) const {
  bool isScaled = !lossScale.empty() &&
                  llvm::any_of(lossScale.at(TrainingSet).points(), [](const Point &point) { return point.value != 1; });
  bool hasLoss = panels.contains("loss");
  out << gradus::format("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:F0}\" height=\"{1:F0}\" "
                        "font-family=\"sans-serif\" font-size=\"12\" fill=\"#333\">\n"
                        "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
                        Width, PanelHeight * (panels.size() + !hasLoss + isScaled));
  Painter painter(out, lastStep);
  painter.panel("loss", hasLoss ? panels.at("loss") : Curves(), /*base=*/10);
  for (const auto &[title, curves] : panels)
    if (title != "loss")
      painter.panel(title, curves, /*base=*/0);
  if (isScaled)
    painter.panel("loss scale", lossScale, /*base=*/2);
  out << "</svg>\n";
}

} // namespace gradus
