#include "interpreter/cpu/Prefetching.h"

namespace gradus {
namespace {

struct Prefetcher {
  const TilePosition &tile;
  const Blocking &blocking;
  Scope corner = tile.corner;
  IRBuilder &ir = corner.ir;
  const Stage &stage = corner.stage;
  int row = stage.rows.back();

  /// Asks for what a tile's stores read and write, so that it arrives while the tile is computed. Each of the last
  /// blocks asks for some of the rows, which keeps the memory busy evenly; the final one brings them all near.
  void prefetchResults() {
    SmallVector<SlotAccess> accesses = stage.accesses(stage.storedRoots());
    llvm::erase_if(accesses, [&](SlotAccess access) {
      return !stage.slots[access.slot].isLarge() || stage.strideOf(*access.index, stage.vector) != 1 ||
             !stage.strideOf(*access.index, row).value_or(0);
    });
    if (accesses.empty())
      return;
    auto prefetchRow = [&](Register step) {
      for (auto [slot, index] : accesses) {
        int64_t element = byteSize(stage.slots[slot].dtype);
        Register first = ir.CreatePtrAdd(corner.address(slot, *index),
                                         ir.CreateMul(step, ir.getInt64(index->factorOf(row) * element)));
        for (int64_t bytes = 0; bytes < stage.tileWidth() * element; bytes += CacheLine)
          emitPrefetch(ir, first, bytes, stage.slots[slot].isWritten);
      }
    };
    int64_t blocks = llvm::divideCeil(stage.extent(stage.inner[0]), blocking.depth);
    Register blocksLeft =
        ir.CreateSub(ir.getInt64(blocks - 1), ir.CreateUDiv(tile.block.start, ir.getInt64(blocking.depth)));
    Register stride = ir.CreateSelect(ir.CreateIsNull(blocksLeft), ir.getInt64(1), ir.getInt64(blocks));
    Registers none;
    emitWhile(ir, blocksLeft, ir.getInt64(tile.height), none, [&](Register step) {
      prefetchRow(step);
      return ir.CreateAdd(step, stride);
    });
  }

  /// The first panel meets the first operand cold, in pieces too short for the processor to foresee.
  void prefetchNextRows() {
    const Expr &term = blocking.term;
    if (!blocking.hasSeveralBlocks || stage.inner.size() > 1 || term.index.factorOf(stage.inner[0]) != 1 ||
        !stage.slots[term.source].isLarge())
      return;
    int64_t element = byteSize(term.dtype), rowBytes = term.index.factorOf(row) * element;
    emitIf(ir, ir.CreateICmpEQ(tile.panel, tile.firstPanel), [&] {
      Register first = corner.address(term.source, term.index);
      emitFor(ir, ir.getInt64(tile.height), ir.getInt64(2 * tile.height), 1, [&](Register step) {
        Register start = ir.CreatePtrAdd(first, ir.CreateMul(step, ir.getInt64(rowBytes)));
        emitFor(ir, ir.getInt64(0), ir.getInt64(blocking.depth * element + 1), CacheLine,
                [&](Register bytes) { emitPrefetch(ir, ir.CreatePtrAdd(start, bytes), 0); });
      });
    });
  }

  /// Each tile asks for its share of the second operand's next block, which would else be waited for all at once.
  void prefetchNextBlock() {
    const Expr &source = blocking.source;
    SmallVector<int> variables(stage.inner);
    variables.push_back(stage.vector);
    llvm::sort(variables,
               [&](int a, int b) { return std::abs(source.index.factorOf(a)) > std::abs(source.index.factorOf(b)); });
    bool isBatched = llvm::any_of(stage.rows, [&](int variable) { return source.variables & only(variable); });
    if (stage.tile->packedSlot >= 0 || !stage.slots[source.source].isLarge() || isBatched ||
        source.index.factorOf(variables.back()) != 1 ||
        (stage.extent(row) < 2 * tile.height && !blocking.hasSeveralBlocks))
      return;
    // The block is cut into runs of a few lines along the variable that is contiguous.
    int64_t element = byteSize(source.dtype), runs = 1, runLength = 4 * CacheLine / element;
    Ints counts;
    for (int variable : variables) {
      int64_t count = variable == stage.vector     ? stage.tileWidth()
                      : variable == stage.inner[0] ? blocking.depth
                                                   : stage.extent(variable);
      if (variable == variables.back()) {
        runLength = std::min(runLength, count);
        count = llvm::divideCeil(count, runLength);
      }
      runs *= counts.emplace_back(count);
    }
    Register following = ir.CreateAdd(tile.block.start, tile.block.depth);
    Register isLast = ir.CreateICmpEQ(following, ir.getInt64(stage.extent(stage.inner[0])));
    Scope next = corner;
    Register column = Panels(next).bind(next, ir.CreateAdd(tile.panel, ir.CreateZExt(isLast, ir.getInt64Ty()))).column;
    Register start = ir.CreateSelect(isLast, ir.getInt64(0), following);
    Register origin = FactorBlock{.column = column, .start = start}.corner(next).address(source.source, source.index);
    auto shareBefore = [&](Register position) {
      return ir.CreateUDiv(ir.CreateMul(ir.CreateSub(position, tile.rowBegin), ir.getInt64(runs)),
                           ir.CreateSub(tile.rowEnd, tile.rowBegin));
    };
    emitFor(ir, shareBefore(tile.row),
            shareBefore(emitMin(ir, ir.CreateAdd(tile.row, ir.getInt64(tile.height)), tile.rowEnd)), 1,
            [&](Register number) {
              Register place = origin;
              for (auto [variable, count] : llvm::reverse(llvm::zip(variables, counts))) {
                int64_t stride =
                    source.index.factorOf(variable) * element * (variable == variables.back() ? runLength : 1);
                place = ir.CreatePtrAdd(place,
                                        ir.CreateMul(ir.CreateURem(number, ir.getInt64(count)), ir.getInt64(stride)));
                number = ir.CreateUDiv(number, ir.getInt64(count));
              }
              for (int64_t bytes = 0; bytes < runLength * element; bytes += CacheLine)
                emitPrefetch(ir, place, bytes);
            });
  }
};

} // namespace

void emitPrefetches(const TilePosition &tile, const Blocking &blocking) {
  Prefetcher prefetcher{tile, blocking};
  prefetcher.prefetchResults();
  prefetcher.prefetchNextRows();
  prefetcher.prefetchNextBlock();
}

} // namespace gradus
