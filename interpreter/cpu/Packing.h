#pragma once

#include "interpreter/codegen/Scope.h"
#include "interpreter/cpu/Blocking.h"

namespace gradus {

/// A part of a product's second operand: `width` columns from `column`, and `depth` values of the outermost inner
/// variable from `start`.
struct FactorBlock {
  Register column, width, start, depth;
};

/// Copies a block to `packed` in the order in which a tile reads it, converting, transposing and pairing on the way.
void emitPacking(const Scope &scope, const Blocking &blocking, const FactorBlock &block, Register packed);

} // namespace gradus
