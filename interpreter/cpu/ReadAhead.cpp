#include "interpreter/cpu/ReadAhead.h"

namespace gradus {

ReadAhead::ReadAhead(Scope scope, Register first, int64_t steps) {
  IRBuilder &ir = scope.ir;
  const Stage &stage = scope.stage;
  for (auto [number, slot] : llvm::enumerate(stage.slots)) {
    int64_t unit = slot.bytes() / (stage.rows.empty() ? stage.columnCount() : stage.rowCount());
    if (!slot.readAhead || slot.bytes() / steps > 32 * CacheLine)
      continue;
    Register cursor = emitStackSlot(ir, ir.getPtrTy());
    Register offset = ir.CreateAdd(ir.CreateMul(first, ir.getInt64(unit)), ir.getInt64(slot.readAhead));
    ir.CreateStore(ir.CreatePtrAdd(scope.address(number, 0), offset), cursor);
    streams.push_back({cursor, slot.bytes() / steps, slot.isWritten});
  }
}

void ReadAhead::advance(IRBuilder &ir, int64_t steps) const {
  for (auto [cursor, bytes, isWritten] : streams) {
    Register place = ir.CreateLoad(ir.getPtrTy(), cursor);
    emitPrefetches(ir, place, steps * bytes, isWritten);
    ir.CreateStore(ir.CreatePtrAdd(place, ir.getInt64(steps * bytes)), cursor);
  }
}

void prefetchRow(Scope &scope, SlotAccess access, int64_t length) {
  constexpr int64_t MaxBytes = 8 * CacheLine;
  const Slot &slot = scope.stage.slots[access.slot];
  Register first = scope.address(access.slot, *access.index);
  int64_t bytes = std::min(length * byteSize(slot.dtype), MaxBytes);
  emitPrefetches(scope.ir, first, bytes, slot.isWritten);
  // Such rows start anywhere in a line.
  if (!llvm::isPowerOf2_64(bytes) && bytes % CacheLine)
    emitPrefetch(scope.ir, first, bytes - 1, slot.isWritten);
}

/// How many steps before its use a row is asked for.
static constexpr int64_t LookupLead = 32;

static SmallVector<SlotAccess> findLookups(const Stage &stage, int variable, bool hasColumn) {
  if (!stage.hasColumns() || !stage.unrolled.empty() || stage.extent(variable) < 2 * LookupLead)
    return {};
  Variables unknown = Accumulated;
  for (int inner : stage.inner)
    unknown |= inner != variable && hasColumn ? only(inner) : 0;
  auto isLookup = [&](int slot, const Index &index) {
    return stage.slots[slot].isLarge() && stage.strideOf(index, stage.vector) == 1 &&
           !(stage.variablesOf(index) & unknown) && stage.looksUp(index, only(variable));
  };
  SmallVector<SlotAccess> lookups = stage.accesses(stage.allRoots());
  llvm::erase_if(lookups, [&](SlotAccess access) { return !isLookup(access.slot, *access.index); });
  return lookups;
}

static void prefetchAt(Scope scope, ArrayRef<SlotAccess> lookups, int variable, Register position,
                       Register firstColumn) {
  scope.bind(variable, position);
  if (firstColumn)
    scope.bind(scope.stage.vector, firstColumn);
  for (SlotAccess lookup : lookups)
    prefetchRow(scope, lookup, firstColumn ? scope.stage.columnCount() : scope.stage.lanes);
}

void prefetchLookups(const Scope &scope, int variable, Register position, Register end, Register firstColumn) {
  IRBuilder &ir = scope.ir;
  if (SmallVector<SlotAccess> lookups = findLookups(scope.stage, variable, firstColumn); !lookups.empty())
    prefetchAt(scope, lookups, variable,
               emitMin(ir, ir.CreateAdd(position, ir.getInt64(LookupLead)), ir.CreateSub(end, ir.getInt64(1))),
               firstColumn);
}

void prefetchFirstLookups(const Scope &scope, int variable, Register begin, Register end, Register firstColumn) {
  IRBuilder &ir = scope.ir;
  if (SmallVector<SlotAccess> lookups = findLookups(scope.stage, variable, firstColumn); !lookups.empty())
    emitFor(ir, begin, emitMin(ir, ir.CreateAdd(begin, ir.getInt64(LookupLead)), end), 1,
            [&](Register position) { prefetchAt(scope, lookups, variable, position, firstColumn); });
}

} // namespace gradus
