#include "interpreter/cpu/Blocking.h"

#include "interpreter/runtime/Sort.h"
#include "passes/kernels/Target.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

Blocking::Blocking(const Stage &stage)
    : term(stage.exprs[stage.accumulators[0].term]), source(*stage.loadUnder(stage.accumulators[0].factor)),
      isTransposed(source.index.factorOf(stage.vector) != 1) {
  const int64_t matrixPairs = stage.tile->matrixPairs;
  // A transposed first operand's rows crowd into a few cache sets if they lie a multiple of 512 bytes apart.
  const bool isCrowded = stage.isBatched() && stage.termSlot().isHuge() &&
                         term.index.factorOf(stage.inner.back()) * byteSize(term.dtype) % 512 == 0;
  // A block of this size stays in the first-level cache beside the rows that stream past it.
  // A matrix unit is done with so little too soon, and reads from the second level instead.
  // The blocks fix the order of the sum, so nothing that the number of threads decides may choose them.
  const int64_t blockBytes = (matrixPairs ? 128 : stage.tileWidth() >= 32 && !isCrowded ? 24 : 16) << 10;
  const int64_t mostBytes = 3 * blockBytes / 2;
  constexpr int64_t MaxRows = 512, MinRowsToBlock = 18;

  DType dtype = stage.accumulators[0].dtype;
  sharingRows = stage.sharingRows();
  rowBytes = stage.tileWidth() * byteSize(dtype);
  packedStrides.resize(stage.inner.size());
  int64_t bytes = rowBytes;
  for (auto [variable, stride] : llvm::reverse(llvm::zip(stage.inner, packedStrides))) {
    stride = bytes;
    bytes *= stage.packedRows(variable, stage.extent(variable));
  }

  // Few rows gain from blocks only if the operand comes from afar.
  bool isBlocked = bytes > mostBytes && stage.kind != Stage::Pack &&
                   (sharingRows >= MinRowsToBlock || stage.slots[source.source].isHuge());
  // Packing transposes along the variable that is contiguous, which must therefore be in the block.
  while (isBlocked && level + 1 < stage.inner.size() && packedStrides[level] > mostBytes &&
         !(isTransposed && source.index.factorOf(stage.inner[level]) == 1))
    bytes = packedStrides[level++];
  int variable = stage.inner[level];
  depth = stage.extent(variable);
  if (isBlocked) {
    // Whole vectors of pairs, for the transposes of packing.
    bool needsVectors = level + 1 == stage.inner.size() && (isTransposed || stage.tile->paired >= 0);
    int64_t multiple = needsVectors ? 2 * (matrixPairs ? matrixPairs : stage.lanes) : 1;
    depth =
        std::min<int64_t>(depth, llvm::alignTo(llvm::divideCeil(depth, llvm::divideCeil(bytes, blockBytes)), multiple));
  }
  cuts = llvm::divideCeil(stage.extent(variable), depth);
  count = cuts * stage.extent(ArrayRef(stage.inner).take_front(level));
  hasSeveralBlocks = count > 1;
  steps = stage.packedRows(variable, depth) * packedStrides[level] / rowBytes;
  maxRows = hasSeveralBlocks ? std::min(sharingRows, MaxRows) : 0;
  sumBytes = std::max({maxRows, stage.tile->height, matrixPairs ? 2 * MatrixRows : 0}) * rowBytes;
  packedBytes = stage.tile->isPacked ? steps * rowBytes : 0;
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
