#include "interpreter/cpu/ScatterEmitter.h"

#include "interpreter/cpu/ReadAhead.h"

namespace gradus {
namespace {

/// The positions of one owner are listed first, since a branch for each would be mispredicted half the time.
class OwnedScatter {
public:
  explicit OwnedScatter(const Scope &scope)
      : ir(scope.ir), stage(scope.stage), scope(scope), store(stage.stores[0]),
        list(emitStackSlot(ir, llvm::ArrayType::get(ir.getInt64Ty(), ListLength))) {}

  void emit(Register owner) {
    Register positions = ir.getInt64(stage.extent(stage.inner));
    emitFor(ir, ir.getInt64(0), positions, ListLength, [&](Register begin) {
      Register count =
          listPositions(owner, begin, emitMin(ir, ir.CreateAdd(begin, ir.getInt64(ListLength)), positions));
      emitFor(ir, ir.getInt64(0), emitMin(ir, count, ir.getInt64(Lead)), 1,
              [&](Register entry) { prefetch(listed(entry)); });
      emitFor(ir, ir.getInt64(0), count, 1, [&](Register entry) {
        Register ahead = emitMin(ir, ir.CreateAdd(entry, ir.getInt64(Lead)), ir.CreateSub(count, ir.getInt64(1)));
        prefetch(listed(ahead));
        Scope row = listed(entry);
        row.hoist(stage.storedRoots());
        Registers none;
        forEachVector(row, stage.vector, stage.lanes, ir.getInt64(0), ir.getInt64(stage.columnCount()),
                      stage.columnCount() % stage.lanes, none, emitScatter);
      });
    });
  }

private:
  static constexpr int64_t ListLength = 2048, Lead = 24;

  Scope at(Register position) const {
    Scope inside = scope;
    inside.bindDigits(stage.inner, position);
    return inside;
  }
  Register entryAt(Register entry) const { return ir.CreateGEP(ir.getInt64Ty(), list, entry); }
  Scope listed(Register entry) const { return at(ir.CreateLoad(ir.getInt64Ty(), entryAt(entry))); }

  /// Neighbouring destinations have one owner, since they may share a cache line.
  Register ownerOf(Scope row) const {
    constexpr int64_t MinBytes = 1024;
    int64_t rowBytes = stage.columnCount() * byteSize(stage.slots[store.slot].dtype);
    row.bind(stage.vector, ir.getInt64(0));
    Register place = ir.CreatePtrToInt(row.address(store.slot, store.index), ir.getInt64Ty());
    Register run = ir.CreateLShr(place, llvm::Log2_64_Ceil(std::max(MinBytes, 2 * rowBytes)));
    return ir.CreateURem(run, ir.getInt64(stage.rowCount()));
  }

  Register listPositions(Register owner, Register begin, Register end) const {
    Registers count{ir.getInt64(0)};
    emitFor(ir, begin, end, 1, count, [&](Register position) {
      ir.CreateStore(position, entryAt(count[0]));
      count[0] = ir.CreateAdd(count[0], ir.CreateZExt(ir.CreateICmpEQ(ownerOf(at(position)), owner), ir.getInt64Ty()));
    });
    return count[0];
  }

  void prefetch(Scope row) const {
    row.bind(stage.vector, ir.getInt64(0));
    for (SlotAccess access : stage.accesses(stage.storedRoots()))
      if (stage.slots[access.slot].isLarge() && stage.strideOf(*access.index, stage.vector) == 1)
        prefetchRow(row, access, stage.columnCount());
  }

  IRBuilder &ir;
  const Stage &stage;
  const Scope &scope;
  const Store &store;
  Register list;
};

} // namespace

void emitScatter(Scope &point) {
  const Stage &stage = point.stage;
  const Store &store = stage.stores[0];
  Register update = point.value(store.value);
  if (stage.combine != Combine::Set)
    update = point.arithmetic.combine(stage.combine, stage.slots[store.slot].dtype, point.load(store.slot, store.index),
                                      update);
  point.store(store.slot, store.index, update);
}

void emitOwnedScatter(const Scope &scope, const KernelArguments &range) {
  OwnedScatter scatter(scope);
  emitFor(scope.ir, range.rowBegin, range.rowEnd, 1, [&](Register owner) { scatter.emit(owner); });
}

} // namespace gradus
