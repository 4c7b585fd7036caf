#pragma once

#include "interpreter/cpu/Blocking.h"
#include "interpreter/cpu/Panels.h"

namespace gradus {

/// Two vectors of floats that hold bfloat16, as one word for each lane.
Register emitPair(IRBuilder &ir, Register first, Register second);

/// Copies a block to `packed` in the order in which a tile reads it, converting, transposing and pairing on the way.
void emitPacking(const Scope &scope, const Blocking &blocking, const FactorBlock &block, Register packed);

} // namespace gradus
