#pragma once

#include "passes/kernels/ChooseLayouts.h"

namespace gradus {

/// Where an update must wait for a sum over its whole gradient (clipping, the overflow check), and that gradient is a
/// large product of few terms, the update gets a product of its own. Neither then goes through memory.
void recomputeShallowGradients(Block &body, const Target &target, StateLayouts &state);

} // namespace gradus
