#include "interpreter/cpu/ReadAhead.h"

namespace gradus {

ReadAhead::ReadAhead(Scope &scope, Register firstRow) {
  IRBuilder &ir = scope.ir;
  const Stage &stage = scope.stage;
  int64_t steps = llvm::divideCeil(stage.columnCount(), stage.lanes) * (stage.sweep ? stage.extent(stage.inner) : 1);
  for (auto [number, slot] : llvm::enumerate(stage.slots)) {
    int64_t perRow = slot.bytes() / stage.rowCount();
    if (!slot.readAhead || perRow / steps > 32 * CacheLine)
      continue;
    Register cursor = emitStackSlot(ir, ir.getPtrTy());
    Register offset = ir.CreateAdd(ir.CreateMul(firstRow, ir.getInt64(perRow)), ir.getInt64(slot.readAhead));
    ir.CreateStore(ir.CreatePtrAdd(scope.address(number, 0), offset), cursor);
    streams.push_back({cursor, perRow / steps, slot.isWritten});
  }
}

void ReadAhead::advance(IRBuilder &ir) const {
  for (auto [cursor, bytes, isWritten] : streams) {
    Register place = ir.CreateLoad(ir.getPtrTy(), cursor);
    for (int64_t offset = 0; offset < bytes; offset += CacheLine)
      emitPrefetch(ir, place, offset, isWritten);
    ir.CreateStore(ir.CreatePtrAdd(place, ir.getInt64(bytes)), cursor);
  }
}

} // namespace gradus
