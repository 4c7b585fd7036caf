#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// Lets every thread run a cheap map of the region's inputs for itself, if a product that is shared out by columns or
/// halves reads it: the conversion of a batch or of a bias. That spares a barrier, and the result never passes between
/// cores.
/// `alone` has the partition of each launch.
void replicateCheapMaps(Plan &plan, llvm::MutableArrayRef<Group> alone);

} // namespace gradus
