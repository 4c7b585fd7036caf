#include "passes/PassRunner.h"

#include "ir/Printer.h"
#include "ir/Verifier.h"

#include "llvm/Support/TimeProfiler.h"

#include <chrono>

namespace gradus {

size_t countNodes(const Graph &graph) {
  size_t count = 0;
  graph.body().walk([&](Node &) { ++count; });
  return count;
}

static Error blame(Error failure, StringRef pass) {
  return llvm::handleErrors(std::move(failure), [&](std::unique_ptr<Diagnostic> diagnostic) {
    diagnostic->note({}, gradus::format("the pass '{0}' left the graph like this, which is a fault in Gradus", pass));
    return Error(std::move(diagnostic));
  });
}

Error PassRunner::run(Graph &graph, StringRef name, function_ref<Error(Graph &)> pass) {
  auto start = std::chrono::steady_clock::now();
  {
    llvm::TimeTraceScope trace(name);
    if (Error failure = guarded([&] { throwIf(pass(graph)); }))
      return failure;
  }
  std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  times.push_back({name.str(), elapsed.count(), countNodes(graph)});

  // First, since a graph whose values are gone cannot be printed.
  if (options.verifyEach)
    if (Error failure = verify(graph))
      return blame(std::move(failure), name);
  if (options.printAfterEach) {
    *options.printAfterEach << "# ----- after " << name << '\n';
    print(graph, *options.printAfterEach);
  }
  return Error::success();
}

Error PassRunner::run(Graph &graph) {
  for (const auto &[name, pass] : passes)
    if (Error failure = run(graph, name, pass))
      return failure;
  return Error::success();
}

void printTimings(ArrayRef<PassRunner::Timing> timings, raw_ostream &out) {
  double total = 0;
  for (const PassRunner::Timing &timing : timings)
    total += timing.seconds;
  out << gradus::format("{0,10} {1,7} {2,9}  {3}\n", "ms", "share", "nodes", "pass");
  for (const PassRunner::Timing &timing : timings)
    out << gradus::format("{0,10:F2} {1,7:P1} {2,9}  {3}\n", timing.seconds * 1e3,
                          total > 0 ? timing.seconds / total : 0, timing.nodes, timing.name);
  out << gradus::format("{0,10:F2} {1,7} {1,9}  total\n", total * 1e3, "");
}

} // namespace gradus
