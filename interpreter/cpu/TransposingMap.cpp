#include "interpreter/cpu/TransposingMap.h"

#include "interpreter/codegen/Transpose.h"

namespace gradus {

void emitTransposingMap(Scope &scope, const KernelArguments &range) {
  IRBuilder &ir = scope.ir;
  const Stage &stage = scope.stage;

  // Squares are taken in patches, so that both sides are touched in runs of several cache lines. Lines that are stored
  // past the caches need no runs, so those patches are long on the side that is read, and each asks for the next.
  bool isStreamed =
      llvm::all_of(stage.stores, [&](const Store &store) { return stage.slots[store.slot].isStreamedBy(stage.lanes); });
  const int64_t patchRows = isStreamed ? 512 : 128, patchColumns = isStreamed ? stage.lanes : 128;
  auto prefetch = [&](Scope ahead, Register row, Register column) {
    ahead.bind(stage.vector, ir.CreateAdd(column, ir.getInt64(patchColumns)));
    ahead.bind(stage.transposed, row);
    for (auto [slot, index] : stage.accesses({stage.transposedValue}))
      if (!stage.slots[slot].isWritten && stage.slots[slot].isHuge() && !stage.looksUp(*index))
        emitPrefetch(ir, ahead.address(slot, *index), 0);
  };

  auto emitSquare = [&](Scope &run, Register row, Register rows, Register column, Register columns) {
    auto produce = [&](Register step) {
      if (isStreamed)
        prefetch(run, row, ir.CreateAdd(column, step));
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
  forEachRowRun(scope, range, patchRows, none, [&](Scope &run, Register rowBegin, Register rowEnd) {
    run.hoist(stage.storedRoots());
    emitFor(ir, range.columnBegin, range.columnEnd, patchColumns, [&](Register begin) {
      Register end = emitMin(ir, ir.CreateAdd(begin, ir.getInt64(patchColumns)), range.columnEnd);
      emitFor(ir, rowBegin, rowEnd, stage.lanes,
              [&](Register row) { emitSquares(run, row, emitMin(ir, ir.CreateSub(rowEnd, row), side), begin, end); });
    });
  });
}

} // namespace gradus
