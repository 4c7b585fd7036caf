#pragma once

#include "passes/kernels/Stage.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// Maps a stage's loops to a processor: merges those that are contiguous, orders them, and chooses the one along the
/// lanes and a product's tile. Before, every variable is in `rows` or `inner`.
void arrange(Stage &stage, const Target &target);

} // namespace gradus
