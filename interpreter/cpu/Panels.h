#pragma once

#include "interpreter/codegen/Scope.h"
#include "passes/kernels/SharedPacking.h"

namespace gradus {

/// A part of a product's second operand: `width` columns from `column`, and `depth` values of the outermost inner
/// variable from `start`.
struct FactorBlock {
  Register column, width, start, depth;

  /// `scope` with the columns and the inner variables bound to the block's first element.
  Scope corner(Scope scope) const {
    scope.bind(scope.stage.vector, column);
    for (int variable : scope.stage.inner)
      scope.bind(variable, variable == scope.stage.inner[0] ? start : scope.ir.getInt64(0));
    return scope;
  }
};

/// How a stage's columns are cut into panels of one tile's width.
struct Panels {
  explicit Panels(const Scope &scope)
      : ir(scope.ir), stage(scope.stage), columns(stage.extent(stage.vector)),
        count(llvm::divideCeil(columns, stage.tileWidth())), lastWidth(columns - (count - 1) * stage.tileWidth()) {}

  bool hasNarrowOne() const { return count > 1 && lastWidth != stage.tileWidth(); }

  /// Binds a panel's variables, and gives all of that panel as one block.
  FactorBlock bind(Scope &scope, Register panel) const {
    scope.bindDigits(stage.panels, ir.CreateUDiv(panel, ir.getInt64(count)));
    Register whole = ir.getInt64(stage.tileWidth());
    Register column = count == 1 ? ir.getInt64(0) : ir.CreateMul(ir.CreateURem(panel, ir.getInt64(count)), whole);
    Register width =
        hasNarrowOne() ? emitMin(ir, ir.CreateSub(ir.getInt64(columns), column), whole) : ir.getInt64(lastWidth);
    return {column, width, ir.getInt64(0), ir.getInt64(stage.extent(stage.inner[0]))};
  }

  /// Where a `Pack` stage puts the panel.
  Register sharedPlace(Scope &scope, Register panel) const {
    return ir.CreatePtrAdd(scope.address(stage.tile->packedSlot, 0),
                           ir.CreateMul(panel, ir.getInt64(packedPanelBytes(stage))));
  }

  IRBuilder &ir;
  const Stage &stage;
  int64_t columns, count, lastWidth;
};

} // namespace gradus
