#pragma once

#include "passes/kernels/Stage.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// Maps ordered loops to a processor: chooses the one along the lanes, and a product's tile. Before, every variable is
/// in `rows` or `inner`.
void arrange(Stage &stage, const Target &target);

} // namespace gradus
