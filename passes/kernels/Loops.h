#pragma once

#include "passes/kernels/Stage.h"

namespace gradus {

/// Merges the loops that are contiguous in every access, and orders the rest as memory is ordered.
void orderLoops(Stage &stage);

/// Whether there is room for another variable.
bool canSplit(const Stage &stage);
/// Makes `row` count blocks of that many of its values, and gives a new variable for the place within one.
int splitVariable(Stage &stage, int row, int64_t block);
void moveToBack(SmallVector<int> &loops, int variable);
void sortByStride(SmallVector<int> &loops, const Index &index);

/// The load that has the most loops, whose order in memory the loops should follow; null if there is none.
const Expr *mainLoad(const Stage &stage);

} // namespace gradus
