#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// Lets every thread run a cheap map of the region's inputs for itself, where each would read all of its result anyway:
/// a batch's conversion before a product that is shared out by columns. That spares a barrier, and the result never
/// passes between cores. `alone` has the partition of each launch.
void replicateCheapMaps(Plan &plan, llvm::MutableArrayRef<Group> alone);

} // namespace gradus
