#pragma once

#include "passes/kernels/Stage.h"

namespace gradus {

/// How a tiled product goes through the caches. For each panel of columns and each block of the terms, that block of
/// `factor` is packed if need be, and then used by every tile of rows.
struct Blocking {
  explicit Blocking(const Stage &stage);

  const Expr &term;
  /// The load under `factor`.
  const Expr &source;
  /// Its columns do not lie side by side.
  bool isTransposed;

  /// A block has one value of each inner variable before `level`, `depth` values of that one, and all of the rest.
  size_t level = 0;
  int64_t depth;
  /// The blocks along that variable, and in all.
  int64_t cuts;
  int64_t count;
  bool hasSeveralBlocks;
  /// How often a tile multiplies in one block.
  int64_t steps;
  /// The rows in a sequence that use the same blocks.
  int64_t sharingRows;
  /// The rows whose partial sums are kept from one block to the next; 0 if there is one block.
  int64_t maxRows;
  /// The bytes of a tile's row, in the scratch and in a packed block alike.
  int64_t rowBytes;
  /// The bytes of scratch: first the sums, then the packed block.
  int64_t sumBytes;
  int64_t packedBytes;
  /// For each inner variable, the bytes between its values in a packed block; between pairs for the paired one.
  Ints packedStrides;
};

/// The scratch that a stage's kernel takes.
int64_t scratchBytes(const Stage &stage);

} // namespace gradus
