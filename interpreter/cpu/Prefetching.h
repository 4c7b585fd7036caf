#pragma once

#include "interpreter/cpu/Blocking.h"
#include "interpreter/cpu/Panels.h"
#include "interpreter/cpu/PrefetchQueue.h"
#include "interpreter/cpu/ReadAhead.h"

namespace gradus {

/// A tile that is about to run.
struct TilePosition {
  /// Has every variable bound to the tile's first element.
  const Scope &corner;
  FactorBlock block;
  Register panel, isFirstPanel;
  /// How many rows the block is used for, and the tile's range among them.
  Register rows, rowBegin, rowEnd;
};

/// Asks for the memory that a product's stores and next tiles will touch, where the processor would not foresee it.
class Prefetcher {
public:
  /// For tiles of `height` rows. Emits code, and so belongs before the product's loops.
  Prefetcher(const Scope &scope, const Blocking &blocking, int64_t height, Register firstRow);

  void emit(const TilePosition &tile) const;
  const PrefetchQueue &queue() const { return lines; }

private:
  /// A block of the second operand as runs of a few lines along the variable that is contiguous.
  struct Runs {
    Ints counts, strides;
    int64_t bytes = 0;
  };

  int64_t countTiles() const;
  Runs findFactorRuns() const;
  SmallVector<SlotAccess> findResults() const;
  int64_t findTermBytes() const;
  PrefetchQueue::Pace choosePace() const;
  void emitResults(const TilePosition &tile) const;
  void emitNextRows(const TilePosition &tile) const;
  void emitNextBlock(const TilePosition &tile) const;

  IRBuilder &ir;
  const Stage &stage;
  const Blocking &blocking;
  int64_t height;
  int row;
  SmallVector<SlotAccess> results;
  /// Of each row of the first operand in a block; 0 if they are not asked for.
  int64_t termBytes;
  Runs factorRuns;
  PrefetchQueue lines;
  ReadAhead readAhead;
};

} // namespace gradus
