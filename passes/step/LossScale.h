#pragma once

#include "passes/step/StepOptions.h"

namespace gradus {

/// A run that skips this many updates in a row has diverged.
inline constexpr int64_t MaxSkipsInARow = 1000;

/// Multiplies the seed of a differentiated graph by the loss scale and divides the gradients by it, and tells the
/// optimizer pass to skip the update unless all are finite. What the forward pass writes, such as running statistics,
/// keeps its old value wherever the new one is not finite.
Error scaleLoss(Graph &graph, const LossScaleOptions &options);

} // namespace gradus
