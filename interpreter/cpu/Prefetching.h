#pragma once

#include "interpreter/cpu/Blocking.h"
#include "interpreter/cpu/Panels.h"

namespace gradus {

/// A tile that is about to run.
struct TilePosition {
  /// Has every variable bound to the tile's first element.
  const Scope &corner;
  FactorBlock block;
  Register panel, firstPanel;
  /// The run of rows that the block is used for, and the tile's first among them.
  Register rowBegin, rowEnd, row;
  int64_t height;
};

/// Asks for the memory that this tile's stores and the next tiles will touch, where the processor would not foresee it.
void emitPrefetches(const TilePosition &tile, const Blocking &blocking);

} // namespace gradus
