#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// How well a plan fills its threads, by the stages' estimated cycles. Barriers and memory are taken to be free.
struct Parallelism {
  /// All the work, over that of the busiest thread of each phase.
  double speedup = 1;
  /// The share of the work that is in groups that use at least three quarters of the threads.
  double spread = 0;
};

Parallelism estimateParallelism(const Plan &plan, unsigned threads);

} // namespace gradus
