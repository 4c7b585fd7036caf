#pragma once

#include "passes/kernels/StageBuilder.h"

namespace gradus {

/// The loop nests of a `gradus::kernel` that `fuse` made, in order, for any target. A scatter's first stage
/// copies its base.
SmallVector<Stage, 1> lowerKernel(const Node &kernel, LayoutLookup layoutOf);

} // namespace gradus
