#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Makes a whole step safe for workers that run it at once: `gradus.step` is no longer declared or written, so that
/// the caller feeds it from one atomic counter, and a counter of `gradus::atomic_iter_` is read as a function of it.
Error feedStepCounter(Graph &graph);

/// A counter that `feedStepCounter` has rewritten. The workers' writes to it race, so once they have stopped the
/// caller stores its `valueAfter` the steps done.
struct SharedCounter {
  std::string name;
  /// The state that holds its value before the first step.
  std::string origin;
  int64_t ticksPerStep;

  Tensor valueAfter(int64_t steps, const Tensor &originValue) const;
};

/// Takes a graph that has been through `feedStepCounter`.
std::vector<SharedCounter> sharedCounters(const Graph &graph);

} // namespace gradus
