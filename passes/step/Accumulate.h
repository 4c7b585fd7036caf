#pragma once

#include "passes/step/StepOptions.h"

namespace gradus {

/// Followed by the name of a parameter.
inline constexpr StringRef GradientSumPrefix = "gradus.sum.";

/// Makes each gradient of a differentiated graph the mean over `count` runs, and its `reached` flag their disjunction.
/// The sums are state, `gradus.sum.NAME`. The later passes act only where `gradus::ends_step` holds.
Error accumulateGradients(Graph &graph, int64_t count, MicroBatch position = MicroBatch::Any);

} // namespace gradus
