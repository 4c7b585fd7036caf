#pragma once

#include "ir/Graph.h"

#include <functional>

namespace gradus {

/// Runs named passes in order. Verifying, timing and printing are done here, so that no pass does them.
class PassRunner {
public:
  using Pass = std::function<Error(Graph &)>;

  struct Options {
    /// Verifies the graph after each pass; a failure names the pass.
    bool verifyEach = true;
    /// Gets the graph after each pass, under a comment with the pass's name.
    raw_ostream *printAfterEach = nullptr;
  };

  struct Timing {
    std::string name;
    double seconds;
    size_t nodes; ///< In the graph after the pass.
  };

  PassRunner() = default;
  explicit PassRunner(Options options) : options(options) {}

  void add(StringRef name, Pass pass) { passes.emplace_back(name.str(), std::move(pass)); }
  /// Runs the passes that were added, and stops at the first that fails.
  Error run(Graph &graph);
  /// Runs one pass now.
  Error run(Graph &graph, StringRef name, function_ref<Error(Graph &)> pass);

  /// One for each pass that has run.
  ArrayRef<Timing> timings() const { return times; }

private:
  Options options;
  std::vector<std::pair<std::string, Pass>> passes;
  std::vector<Timing> times;
};

/// Prints a table of the timings and their total.
void printTimings(ArrayRef<PassRunner::Timing> timings, raw_ostream &out);

/// The nodes of a graph, in nested blocks too.
size_t countNodes(const Graph &graph);

} // namespace gradus
