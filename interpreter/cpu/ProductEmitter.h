#pragma once

#include "interpreter/cpu/StageEmitter.h"

namespace gradus {

/// Emits the body of a stage that has a tile. Each tile's sums go through a small buffer to the stage's stores, so that
/// their code is emitted once and the tile has all the registers.
void emitProduct(const Scope &scope, const KernelArguments &range, const Machine &machine);

} // namespace gradus
