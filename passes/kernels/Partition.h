#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// The share of the time that threads are busy with so many equal parts.
inline double balance(int64_t parts, unsigned threads) { return 1.0 * parts / llvm::alignTo(parts, threads); }

/// Whether it is a batch of products whose larger operand is an input of the graph, such as a weight's halves.
bool takesPartsOfWeight(const Stage &stage);

/// For each launch, the best way for it to run alone: a group with no launches yet.
std::vector<Group> partitionEach(const Plan &plan, unsigned threads);

} // namespace gradus
