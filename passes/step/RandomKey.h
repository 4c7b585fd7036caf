#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Replaces the input `gradus.random_key` of a specialized graph, if it has one, by a hash of `gradus.seed`, the step
/// and the micro-batch. Comes after `accumulateGradients`, and before `applyOptimizer`.
Error deriveRandomKey(Graph &graph, int64_t seed);

/// Replaces that input by a constant, so that an evaluation depends on nothing but the model and the data.
Error fixRandomKey(Graph &graph, int64_t seed);

} // namespace gradus
