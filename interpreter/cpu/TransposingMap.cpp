#include "interpreter/cpu/TransposingMap.h"

#include "interpreter/codegen/Transpose.h"

namespace gradus {

void emitTransposingMap(Scope &scope, const KernelArguments &range) {
  IRBuilder &ir = scope.ir;
  const Stage &stage = scope.stage;

  auto emitSquare = [&](Scope &run, Register row, Register rows, Register column, Register columns) {
    auto produce = [&](Register step) {
      Scope source = run;
      source.bind(stage.vector, ir.CreateAdd(column, step));
      source.bindLanes(stage.transposed, row, stage.lanes, rows);
      return source.value(stage.transposedValue);
    };
    emitTranspose(ir, stage.lanes, columns, produce, rows, [&](Register step, Register values) {
      Scope destination = run;
      destination.bind(stage.transposed, ir.CreateAdd(row, step));
      destination.bindLanes(stage.vector, column, stage.lanes, columns);
      destination.define(stage.transposedValue, values);
      destination.storeResults();
    });
  };
  Register side = ir.getInt64(stage.lanes);
  Registers none;
  auto emitSquares = [&](Scope &run, Register row, Register rows, Register begin, Register end) {
    emitFor(ir, begin, end, stage.lanes, [&](Register column) {
      Register columns = emitMin(ir, ir.CreateSub(end, column), side);
      auto emitPartial = [&] { emitSquare(run, row, rows, column, columns); };
      constexpr size_t MaxRepeatedExprs = 3;
      if (stage.exprs.size() > MaxRepeatedExprs)
        return emitPartial();
      emitIf(
          ir, ir.CreateICmpEQ(emitMin(ir, rows, columns), side), [&] { emitSquare(run, row, side, column, side); },
          emitPartial);
    });
  };
  // Squares are taken in patches, so that both sides are touched in runs of several cache lines.
  constexpr int64_t Patch = 128;
  forEachRowRun(scope, range, Patch, none, [&](Scope &run, Register rowBegin, Register rowEnd) {
    run.hoist(stage.storedRoots());
    emitFor(ir, range.columnBegin, range.columnEnd, Patch, [&](Register begin) {
      Register end = emitMin(ir, ir.CreateAdd(begin, ir.getInt64(Patch)), range.columnEnd);
      emitFor(ir, rowBegin, rowEnd, stage.lanes,
              [&](Register row) { emitSquares(run, row, emitMin(ir, ir.CreateSub(rowEnd, row), side), begin, end); });
    });
  });
}

} // namespace gradus
