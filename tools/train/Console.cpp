#include "tools/train/Console.h"

#include "ir/Diagnostic.h"
#include "tools/train/LaterRank.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cmath>
#include <sys/ioctl.h>

namespace gradus {
namespace {

/// Without a terminal, how long a run may say nothing.
constexpr std::chrono::seconds QuietPeriod{30};
constexpr int64_t MinBarCells = 8, MaxBarCells = 40;
constexpr const char *EraseLine = "\r\33[K";

std::string number(double value) { return gradus::format("{0}", llvm::format("%.4g", value)); }

std::string rate(double perSecond) {
  return perSecond >= 1e6   ? gradus::format("{0:F2}M", perSecond / 1e6)
         : perSecond >= 1e4 ? gradus::format("{0:F1}k", perSecond / 1e3)
                            : number(perSecond);
}

std::string duration(double seconds) {
  auto whole = static_cast<long long>(std::min(seconds, 1e15));
  if (whole < 60)
    return gradus::format("{0:F1} s", seconds);
  if (whole < 3600)
    return gradus::format("{0} min {1} s", whole / 60, whole % 60);
  return gradus::format("{0} h {1} min", whole / 3600, whole / 60 % 60);
}

/// `test accuracy 0.8851` for `valid.test.accuracy`, and `accuracy 0.91` for `train.accuracy`.
std::string words(const api::Score &score) {
  auto [kind, rest] = StringRef(score.key).split('.');
  auto [set, name] = rest.split('.');
  return (kind == "valid" ? set + " " + name : llvm::Twine(rest)).str() + " " + number(score.value);
}

int64_t columnsOf(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

/// Breaks between parts, where a terminal would break within a number.
std::string wrapped(ArrayRef<std::string> parts, size_t columns) {
  std::string text = parts.front();
  size_t lineStart = 0;
  for (const std::string &part : parts.drop_front()) {
    if (text.size() - lineStart + 2 + part.size() >= columns)
      lineStart = (text += '\n').size();
    text += "  " + part;
  }
  return text;
}

} // namespace

void Console::writeTo(int descriptor) {
  this->descriptor = descriptor;
  out.emplace(descriptor, /*shouldClose=*/false).SetBufferSize(BUFSIZ);
  // `mpirun` gives a rank a terminal, wherever its own output goes.
  isTerminal = out->has_colors() && !launchedRank();
}

Console::~Console() {
  clearBar();
  out->clear_error();
}

void Console::clearBar() {
  if (!std::exchange(bar, {}).empty())
    *out << EraseLine;
  out->flush();
}

void Console::printLine(StringRef line) {
  *out << (bar.empty() ? "" : EraseLine) << line << '\n' << bar;
  out->flush();
  lastLineAt = Clock::now();
}

void Console::notice(std::string_view text) { printLine(text); }

void Console::progress(const api::Progress &now) {
  std::string counts = gradus::format("{0}/{1}", now.step, now.lastStep);
  std::string meters = gradus::format("loss {0,-7} {1,6} samples/s  {2} left", number(now.loss),
                                      rate(now.samplesPerSecond), duration(now.secondsLeft));
  if (!isTerminal) {
    if (Clock::now() - lastLineAt > QuietPeriod)
      printLine("step " + counts + "  " + meters);
    return;
  }
  // A line that wraps could not be erased. The bar is sized for the longest text, so that it stays still.
  constexpr int64_t MetersWidth = 54;
  int64_t columns = columnsOf(descriptor) - 1;
  auto countsWidth = static_cast<int64_t>(2 * std::to_string(now.lastStep).size() + 1);
  int64_t cells = std::min(columns - countsWidth - MetersWidth, MaxBarCells);
  bar.clear();
  if (cells >= MinBarCells) {
    int64_t filled = cells * now.step / now.lastStep;
    bar = "[" + std::string(filled, '=') + std::string(cells - filled, ' ') + "] ";
  }
  bar = (bar + std::string(countsWidth - counts.size(), ' ') + counts + "  " + meters).substr(0, columns);
  *out << EraseLine << bar;
  out->flush();
}

void Console::report(const api::Report &report) {
  std::vector<std::string> parts = {gradus::format("step {0}", report.step), "epoch " + number(report.epochs),
                                    "loss " + number(report.loss)};
  for (const api::Score &score : report.scores)
    parts.push_back(words(score));
  if (!std::isnan(report.learningRate))
    parts.push_back("lr " + number(report.learningRate));
  if (report.lossScale != 1)
    parts.push_back(gradus::format("scale {0}", llvm::format("%g", report.lossScale)));
  if (report.skipped)
    parts.push_back(gradus::format("{0} skipped", report.skipped));
  if (!report.overflowed.empty())
    parts.push_back("(overflow in the gradient of " + report.overflowed + ")");
  parts.push_back(rate(report.samplesPerSecond) + " samples/s");
  if (report.phaseSeconds) {
    auto [forward, backward, update] = *report.phaseSeconds;
    parts.push_back(gradus::format("data {0} s, forward {1} s, backward {2} s, update {3} s",
                                   number(report.dataSeconds), number(forward), number(backward), number(update)));
  }
  printLine(isTerminal ? wrapped(parts, columnsOf(descriptor)) : llvm::join(parts, "  "));
}

void Console::profile(std::string_view text) {
  clearBar();
  *out << text;
  out->flush();
}

void Console::summarise(const api::Outcome &outcome) {
  clearBar();
  int64_t steps = outcome.step - outcome.firstStep;
  std::string line =
      gradus::format("trained {0} step{1} in {2}", steps, steps == 1 ? "" : "s", duration(outcome.seconds));
  if (outcome.step < outcome.totalSteps)
    line += gradus::format(", and stopped at step {0} of {1}", outcome.step, outcome.totalSteps);
  const char *separator = ": ";
  if (outcome.lastReport)
    for (const api::Score &score : outcome.lastReport->scores)
      if (StringRef(score.key).starts_with("valid."))
        line += std::exchange(separator, ", ") + words(score);
  printLine(line);
}

} // namespace gradus
