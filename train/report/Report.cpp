#include "train/report/Report.h"

#include "train/files/Json.h"

#include <charconv>
#include <cmath>

namespace gradus {

namespace json = llvm::json;

static void writeNumber(json::OStream &out, StringRef key, double value) {
  // The shortest digits that read back, where LLVM would write 0.1 with seventeen.
  char digits[32];
  StringRef text(digits, std::to_chars(digits, std::end(digits), value).ptr - digits);
  out.attributeBegin(toUtf8(key));
  out.rawValue(std::isfinite(value) ? text : "null");
  out.attributeEnd();
}

static double toMicroseconds(double seconds) { return std::round(seconds * 1e6) / 1e6; }

std::string toJson(const Report &report) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream);
  out.object([&] {
    out.attribute("step", report.step);
    writeNumber(out, "epoch", report.epochs);
    writeNumber(out, "loss", report.loss);
    writeNumber(out, "lr", report.learningRate);
    writeNumber(out, "loss_scale", report.lossScale);
    out.attribute("skipped", report.skipped);
    if (!report.overflowed.empty())
      out.attribute("overflow", toUtf8(report.overflowed));
    for (const auto &[key, value] : report.scores)
      writeNumber(out, key, value);
    writeNumber(out, "elapsed_s", toMicroseconds(report.elapsedSeconds));
    writeNumber(out, "run_s", toMicroseconds(report.runSeconds));
    writeNumber(out, "data_wait_s", toMicroseconds(report.dataSeconds));
    writeNumber(out, "samples_per_s", std::round(report.samplesPerSecond * 100) / 100);
    if (report.phaseSeconds)
      for (auto [key, seconds] : llvm::zip(std::array{"forward_s", "backward_s", "update_s"}, *report.phaseSeconds))
        writeNumber(out, key, toMicroseconds(seconds));
    if (report.isExtra)
      out.attribute("stopped", true);
  });
  return text;
}

std::optional<Report> reportFromJson(StringRef line) {
  std::optional<json::Value> value = llvm::expectedToOptional(parseJson(line));
  const json::Object *fields = value ? value->getAsObject() : nullptr;
  if (!fields || !fields->getInteger("step"))
    return std::nullopt;
  Report report{.step = *fields->getInteger("step"),
                .loss = fields->getNumber("loss").value_or(NAN),
                .lossScale = fields->getNumber("loss_scale").value_or(NAN),
                .isExtra = fields->getBoolean("stopped").value_or(false)};
  for (const auto &[key, score] : *fields)
    if (StringRef(key).contains('.'))
      report.scores.push_back({key.str(), score.getAsNumber().value_or(NAN)});
  return report;
}

} // namespace gradus
