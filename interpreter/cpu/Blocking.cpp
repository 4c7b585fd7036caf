#include "interpreter/cpu/Blocking.h"

#include "interpreter/runtime/Sort.h"
#include "passes/kernels/Target.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

Blocking::Blocking(const Stage &stage)
    : term(stage.exprs[stage.accumulators[0].term]), source(*stage.loadUnder(stage.accumulators[0].factor)) {
  // A block of this size stays in the first-level cache beside the rows that stream past it.
  // A matrix unit is done with so little too soon, and reads from the second level instead.
  const int64_t matrixPairs = stage.tile->matrixPairs;
  const int64_t blockBytes = (matrixPairs ? 128 : stage.lanes * stage.tile->vectors >= 32 ? 24 : 16) << 10;
  constexpr int64_t MaxRows = 512, MinRowsToBlock = 18;

  DType dtype = stage.accumulators[0].dtype;
  int outer = stage.inner.front();
  int64_t rows = stage.kind == Stage::Pack ? 0 : stage.extent(stage.rows.back());
  rowBytes = stage.tileWidth() * byteSize(dtype);
  packedStrides.resize(stage.inner.size());
  int64_t bytes = rowBytes;
  for (size_t level = stage.inner.size(); level--;) {
    packedStrides[level] = bytes;
    bytes *= stage.packedRows(stage.inner[level], stage.extent(stage.inner[level]));
  }

  depth = stage.extent(outer);
  // Few rows gain from blocks only if the operand comes from afar.
  if (bytes > 3 * blockBytes / 2 && rows >= (stage.slots[source.source].isHuge() ? 1 : MinRowsToBlock)) {
    // Whole vectors of pairs, for the transposes of packing.
    bool isTransposed = source.index.factorOf(stage.vector) != 1 || stage.tile->paired >= 0;
    int64_t multiple = stage.inner.size() == 1 && isTransposed ? 2 * (matrixPairs ? matrixPairs : stage.lanes) : 1;
    depth =
        std::min<int64_t>(depth, llvm::alignTo(llvm::divideCeil(depth, llvm::divideCeil(bytes, blockBytes)), multiple));
  }
  count = llvm::divideCeil(stage.extent(outer), depth);
  hasSeveralBlocks = count > 1;
  steps = stage.packedRows(outer, depth) * packedStrides[0] / rowBytes;
  maxRows = hasSeveralBlocks ? std::min(rows, MaxRows) : 0;
  sumBytes = std::max({maxRows, stage.tile->height, matrixPairs ? 2 * MatrixRows : 0}) * rowBytes;
  packedBytes = stage.tile->isPacked ? stage.packedRows(outer, depth) * packedStrides[0] : 0;
}

int64_t scratchBytes(const Stage &stage) {
  if (stage.kind == Stage::Sort)
    return runtime::sortScratchBytes(stage.extent(stage.inner));
  if (stage.sweep)
    return llvm::alignTo(stage.columnCount(), stage.lanes) * stage.accumulators.size() * stage.extent(stage.unrolled) *
           sizeof(float);
  if (!stage.tile)
    return 0;
  Blocking blocking(stage);
  return blocking.sumBytes + (stage.tile->packedSlot < 0 ? blocking.packedBytes : 0);
}

} // namespace gradus
