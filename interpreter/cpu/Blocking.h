#pragma once

#include "passes/kernels/Stage.h"

namespace gradus {

/// How a tiled product goes through the caches. For each panel of columns and each block of the outermost inner
/// variable, that block of `factor` is packed if need be, and then used by every tile of rows.
struct Blocking {
  explicit Blocking(const Stage &stage);

  const Expr &term;
  /// The load under `factor`.
  const Expr &source;

  /// The values of the outermost inner variable in a block.
  int64_t depth;
  int64_t count;
  bool hasSeveralBlocks;
  /// How often a tile multiplies in one block.
  int64_t steps;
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
