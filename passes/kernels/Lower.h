#pragma once

#include "passes/kernels/StageBuilder.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// The loop nests of a `gradus::kernel` that `fuse` made, in order and arranged for the target. A scatter's first stage
/// copies its base.
SmallVector<Stage, 1> lowerKernel(const Node &kernel, LayoutLookup layoutOf, const Target &target);

} // namespace gradus
