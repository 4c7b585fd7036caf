#include "interpreter/cpu/Prefetching.h"

#include "passes/kernels/Loops.h"

namespace gradus {

Prefetcher::Prefetcher(const Scope &scope, const Blocking &blocking, int64_t height, Register firstRow)
    : ir(scope.ir), stage(scope.stage), blocking(blocking), height(height), row(stage.rows.back()),
      results(findResults()), termBytes(findTermBytes()), factorRuns(findFactorRuns()), lines(ir, choosePace()),
      readAhead(scope, firstRow, countTiles()) {}

int64_t Prefetcher::countTiles() const {
  int64_t runs = stage.rowCount() / stage.extent(row);
  return runs * llvm::divideCeil(stage.extent(row), height) * stage.columnCount() * blocking.count;
}

SmallVector<SlotAccess> Prefetcher::findResults() const {
  SmallVector<SlotAccess> accesses = stage.accesses(stage.storedRoots());
  llvm::erase_if(accesses, [&](SlotAccess access) {
    return !stage.slots[access.slot].isLarge() || stage.strideOf(*access.index, stage.vector) != 1 ||
           !stage.strideOf(*access.index, row).value_or(0);
  });
  return accesses;
}

/// The first panel meets the first operand cold or in another core's cache, in pieces too short for the processor to
/// foresee.
int64_t Prefetcher::findTermBytes() const {
  const Expr &term = blocking.term;
  constexpr int64_t MinDepth = 64;
  bool isOneStream = !blocking.hasSeveralBlocks && (stage.slots[term.source].isLarge() || stage.columnCount() == 1);
  bool isWorthIt = !isOneStream && stage.extent(row) > height && blocking.depth >= MinDepth &&
                   stage.inner.size() == 1 && term.index.factorOf(stage.inner[0]) == 1;
  return isWorthIt ? blocking.depth * byteSize(term.dtype) + 1 : 0;
}

Prefetcher::Runs Prefetcher::findFactorRuns() const {
  const Expr &source = blocking.source;
  SmallVector<int> variables(ArrayRef(stage.inner).drop_front(blocking.level));
  variables.push_back(stage.vector);
  sortByStride(variables, source.index);
  bool isBatched = blocking.sharingRows < stage.rowCount() && !stage.tile->streamsTerms;
  if (stage.tile->packedSlot >= 0 || !stage.slots[source.source].isLarge() || isBatched ||
      source.index.factorOf(variables.back()) != 1 || (blocking.sharingRows < 2 * height && !blocking.hasSeveralBlocks))
    return {};
  Runs runs;
  int64_t element = byteSize(source.dtype);
  for (int variable : variables) {
    int64_t count = variable == stage.vector                  ? stage.tileWidth()
                    : variable == stage.inner[blocking.level] ? blocking.depth
                                                              : stage.extent(variable);
    int64_t length = variable == variables.back() ? std::min(4 * CacheLine / element, count) : 1;
    runs.counts.push_back(llvm::divideCeil(count, length));
    runs.strides.push_back(source.index.factorOf(variable) * element * length);
    runs.bytes = length * element;
  }
  return runs;
}

/// Only a second operand that comes from afar is worth a queue, and only if there is arithmetic to overlap it with.
PrefetchQueue::Pace Prefetcher::choosePace() const {
  if (!factorRuns.bytes || !stage.slots[blocking.source.source].isHuge() || stage.tile->matrixPairs ||
      blocking.sharingRows <= height)
    return {};
  int64_t runs = llvm::divideCeil(product(factorRuns.counts), llvm::divideCeil(blocking.sharingRows, height));
  constexpr int64_t MaxBurst = 16, MaxStepsPerLine = 4, MaxLinesPerStep = 8, MaxSteps = 1024;
  int64_t count = runs * llvm::divideCeil(factorRuns.bytes, CacheLine),
          perStep = llvm::divideCeil(count, blocking.steps);
  if (count <= MaxBurst || perStep > MaxLinesPerStep || blocking.steps > std::min(MaxSteps, MaxStepsPerLine * count))
    return {};
  return {blocking.steps, perStep};
}

/// Asks for what a tile's stores read and write, so that it arrives while the tile is computed. Each of the last
/// blocks asks for some of the rows, which keeps the memory busy evenly; the final one brings them all near.
void Prefetcher::emitResults(const TilePosition &tile) const {
  Scope corner = tile.corner;
  Register blocksLeft = ir.CreateSub(ir.getInt64(blocking.count - 1), tile.block.number);
  Register stride = ir.CreateSelect(ir.CreateIsNull(blocksLeft), ir.getInt64(1), ir.getInt64(blocking.count));
  Registers none;
  // A single block may be done before its results arrive, so in a long run of rows it asks for the next tile's.
  constexpr int64_t MinTiles = 16;
  int64_t lead =
      !blocking.hasSeveralBlocks && stage.rows.size() == 1 && stage.extent(row) >= MinTiles * height ? height : 0;
  emitWhile(ir, blocksLeft, ir.getInt64(height), none, [&](Register step) {
    for (auto [slot, index] : results) {
      int64_t element = byteSize(stage.slots[slot].dtype);
      Register offset =
          ir.CreateMul(ir.CreateAdd(step, ir.getInt64(lead)), ir.getInt64(index->factorOf(row) * element));
      Register first = ir.CreatePtrAdd(corner.address(slot, *index), offset);
      emitPrefetches(ir, first, stage.tileWidth() * element, stage.slots[slot].isWritten);
    }
    return ir.CreateAdd(step, stride);
  });
}

void Prefetcher::emitNextRows(const TilePosition &tile) const {
  const Expr &term = blocking.term;
  emitIf(ir, tile.isFirstPanel, [&] {
    Register first = Scope(tile.corner).address(term.source, term.index);
    emitFor(ir, ir.getInt64(height), ir.getInt64(2 * height), 1, [&](Register step) {
      Register start =
          ir.CreatePtrAdd(first, ir.CreateMul(step, ir.getInt64(term.index.factorOf(row) * byteSize(term.dtype))));
      emitFor(ir, ir.getInt64(0), ir.getInt64(termBytes), CacheLine,
              [&](Register bytes) { emitPrefetch(ir, ir.CreatePtrAdd(start, bytes), 0); });
    });
  });
}

/// Each tile asks for its share of the second operand's next block, which would else be waited for all at once.
void Prefetcher::emitNextBlock(const TilePosition &tile) const {
  const Expr &source = blocking.source;
  Register following = ir.CreateAdd(tile.block.number, ir.getInt64(1));
  Register isLast = ir.CreateICmpEQ(following, ir.getInt64(blocking.count));
  Scope next = tile.corner;
  Register panel = ir.CreateAdd(tile.panel, ir.CreateZExt(isLast, ir.getInt64Ty())), skipped = ir.getInt64(0);
  // After a product's last panel comes the first one of the next in its batch.
  if (stage.tile->streamsTerms) {
    Register isDone = ir.CreateICmpEQ(panel, ir.getInt64(stage.columnCount()));
    panel = ir.CreateSelect(isDone, ir.getInt64(0), panel);
    skipped =
        ir.CreateSelect(isDone, ir.getInt64(source.index.factorOf(stage.rows[0]) * byteSize(source.dtype)), skipped);
  }
  auto [column, width] = Panels(next).bind(next, panel);
  FactorBlock block(ir, stage, blocking, column, width, ir.CreateSelect(isLast, ir.getInt64(0), following));
  Register origin = ir.CreatePtrAdd(block.corner(next).address(source.source, source.index), skipped);
  auto shareBefore = [&](Register position) {
    return ir.CreateUDiv(ir.CreateMul(position, ir.getInt64(product(factorRuns.counts))), tile.rows);
  };
  emitFor(ir, shareBefore(tile.rowBegin), shareBefore(tile.rowEnd), 1, [&](Register number) {
    Register place = origin;
    for (auto [count, stride] : llvm::reverse(llvm::zip(factorRuns.counts, factorRuns.strides))) {
      place = ir.CreatePtrAdd(place, ir.CreateMul(ir.CreateURem(number, ir.getInt64(count)), ir.getInt64(stride)));
      number = ir.CreateUDiv(number, ir.getInt64(count));
    }
    lines.push(place, factorRuns.bytes);
  });
}

void Prefetcher::emit(const TilePosition &tile) const {
  lines.clear();
  readAhead.advance(ir);
  if (!results.empty())
    emitResults(tile);
  if (termBytes)
    emitNextRows(tile);
  if (factorRuns.bytes)
    emitNextBlock(tile);
}

} // namespace gradus
