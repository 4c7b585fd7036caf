#pragma once

#include "interpreter/codegen/Scope.h"
#include "interpreter/cpu/Blocking.h"
#include "passes/kernels/SharedPacking.h"

namespace gradus {

/// A part of a product's second operand: `width` columns from `column`, and one of `Blocking`'s blocks of the terms.
struct FactorBlock {
  FactorBlock(IRBuilder &ir, const Stage &stage, const Blocking &blocking, Register column, Register width,
              Register number)
      : column(column), width(width), number(number), level(blocking.level) {
    Register cuts = ir.getInt64(blocking.cuts), whole = ir.getInt64(blocking.depth);
    outer = level ? ir.CreateUDiv(number, cuts) : ir.getInt64(0);
    start = blocking.cuts == 1 ? ir.getInt64(0) : ir.CreateMul(level ? ir.CreateURem(number, cuts) : number, whole);
    depth = emitMin(ir, ir.CreateSub(ir.getInt64(stage.extent(stage.inner[level])), start), whole);
  }

  /// `scope` with the inner variables bound that are the same throughout the block.
  Scope enclosing(Scope scope) const {
    scope.bindDigits(ArrayRef(scope.stage.inner).take_front(level), outer);
    return scope;
  }

  /// `scope` with the columns and the inner variables bound to the block's first element.
  Scope corner(const Scope &outside) const {
    Scope scope = enclosing(outside);
    scope.bind(scope.stage.vector, column);
    for (auto [deeper, variable] : llvm::enumerate(ArrayRef(scope.stage.inner).drop_front(level)))
      scope.bind(variable, deeper ? scope.ir.getInt64(0) : start);
    return scope;
  }

  Register column, width, number;
  size_t level;
  /// The position among the variables before `level`, and the range of the one at it.
  Register outer, start, depth;
};

/// How a stage's columns are cut into panels of one tile's width.
struct Panels {
  explicit Panels(const Scope &scope)
      : ir(scope.ir), stage(scope.stage), columns(stage.extent(stage.vector)),
        count(llvm::divideCeil(columns, stage.tileWidth())), lastWidth(columns - (count - 1) * stage.tileWidth()) {}

  bool hasNarrowOne() const { return count > 1 && lastWidth != stage.tileWidth(); }

  /// Binds a panel's variables, and gives its first column and its width.
  std::pair<Register, Register> bind(Scope &scope, Register panel) const {
    scope.bindDigits(stage.panels, ir.CreateUDiv(panel, ir.getInt64(count)));
    Register whole = ir.getInt64(stage.tileWidth());
    Register column = count == 1 ? ir.getInt64(0) : ir.CreateMul(ir.CreateURem(panel, ir.getInt64(count)), whole);
    Register width =
        hasNarrowOne() ? emitMin(ir, ir.CreateSub(ir.getInt64(columns), column), whole) : ir.getInt64(lastWidth);
    return {column, width};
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
