#pragma once

#include "passes/kernels/Stage.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// For a stage that has lanes and no tile, chooses what to unroll and whether to sweep, so that what it loads is used
/// while it is in a register or in the cache.
void reuseLoads(Stage &stage, const Target &target);

} // namespace gradus
