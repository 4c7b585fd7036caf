#pragma once

#include "interpreter/cuda/Plan.h"

namespace gradus::cuda {

/// Maps a stage to threads, and adds it to the plan as one job or, for a long reduction or a sort, as several.
void addGrids(Plan &plan, const Node &kernel, Grid grid);

Grid copyGrid(const Type &type, int from, int to);

/// Gives a new slot of `grid` over a new arena buffer.
int addTemporary(Plan &plan, Grid &grid, DType dtype, int64_t elements);
/// The position in a dense array whose axes are `variables`, outermost first.
Index densePosition(const Stage &stage, ArrayRef<int> variables);
Expr loadOf(const Stage &stage, int slot, const Index &index);

} // namespace gradus::cuda
