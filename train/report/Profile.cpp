#include "train/report/Profile.h"

#include "train/files/Json.h"

#include "llvm/Support/Path.h"

#include <map>

namespace gradus {
namespace {

constexpr size_t MaxRows = 40;
constexpr std::array<StringRef, 3> PhaseNames = {"forward", "backward", "update"};

size_t phaseOf(const KernelProfile &kernel) {
  StringRef outermost = kernel.scope.split('/').first;
  return outermost == PhaseNames[2] ? 2 : outermost == PhaseNames[1] ? 1 : 0;
}

std::string placeOf(const KernelProfile &kernel) {
  const Location &location = kernel.location;
  return location ? gradus::format("{0}:{1}", llvm::sys::path::filename(location.source->name), location.line) : "-";
}

struct Row {
  const KernelProfile *kernel = nullptr;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
};

/// Programs of one name are copies, which Hogwild's workers run.
std::vector<Row> rowsByTime(ArrayRef<ProgramProfile> programs) {
  std::map<std::pair<StringRef, size_t>, Row> merged;
  for (const ProgramProfile &program : programs) {
    for (auto [position, kernel] : llvm::enumerate(program.kernels)) {
      if (!kernel.calls)
        continue;
      Row &row = merged[{program.name, position}];
      row = {&kernel, row.calls + kernel.calls, row.seconds + kernel.seconds, row.flops + kernel.flops * kernel.calls};
    }
  }
  auto values = llvm::make_second_range(merged);
  std::vector<Row> rows(values.begin(), values.end());
  std::ranges::sort(rows, [](const Row &a, const Row &b) { return a.seconds > b.seconds; });
  return rows;
}

} // namespace

std::array<double, 3> secondsByPhase(ArrayRef<ProgramProfile> programs) {
  std::array<double, 3> seconds{};
  for (const ProgramProfile &program : programs)
    for (const KernelProfile &kernel : program.kernels)
      seconds[phaseOf(kernel)] += kernel.seconds;
  return seconds;
}

void printProfile(ArrayRef<ProgramProfile> programs, raw_ostream &out) {
  const char *columns = "{0,6} {1,10} {2,8} {3,8}  {4,-8}  {5,-18} {6}{7}\n";
  auto [forward, backward, update] = secondsByPhase(programs);
  auto share = [total = forward + backward + update](double seconds) {
    return gradus::format("{0:P1}", total > 0 ? seconds / total : 0);
  };
  out << gradus::format(columns, "share", "us/call", "calls", "GFLOP/s", "phase", "source", "kernel", "");
  size_t hidden = 0;
  double hiddenSeconds = 0;
  for (auto [rank, row] : llvm::enumerate(rowsByTime(programs))) {
    const KernelProfile &kernel = *row.kernel;
    if (rank >= MaxRows && !kernel.isFallback) {
      ++hidden;
      hiddenSeconds += row.seconds;
      continue;
    }
    bool hasRate = row.flops > 0 && row.seconds > 0;
    out << gradus::format(columns, share(row.seconds), gradus::format("{0:F1}", 1e6 * row.seconds / row.calls),
                          row.calls, hasRate ? gradus::format("{0:F1}", row.flops / row.seconds / 1e9) : "-",
                          PhaseNames[phaseOf(kernel)], placeOf(kernel), kernel.name,
                          kernel.isFallback ? " (fell back to the reference)" : "");
  }
  if (hidden)
    out << gradus::format("{0,6} in {1} smaller kernels, which the trace shows\n", share(hiddenSeconds), hidden);
}

void writeChromeTrace(ArrayRef<ProgramProfile> programs, raw_ostream &out) {
  using llvm::json::Object;
  llvm::json::Array events;
  for (auto [track, program] : llvm::enumerate(programs)) {
    events.push_back(Object{
        {"ph", "M"}, {"name", "thread_name"}, {"pid", 0}, {"tid", track}, {"args", Object{{"name", program.name}}}});
    for (const KernelProfile &kernel : program.kernels)
      if (kernel.calls)
        events.push_back(Object{{"ph", "X"},
                                {"name", toUtf8(kernel.name)},
                                {"cat", PhaseNames[phaseOf(kernel)]},
                                {"pid", 0},
                                {"tid", track},
                                {"ts", 1e6 * kernel.lastStart},
                                {"dur", 1e6 * kernel.lastSeconds},
                                {"args", Object{{"source", toUtf8(placeOf(kernel))},
                                                {"scope", toUtf8(kernel.scope)},
                                                {"flops", kernel.flops},
                                                {"fallback", kernel.isFallback}}}});
  }
  out << Object{{"traceEvents", std::move(events)}} << '\n';
}

} // namespace gradus
