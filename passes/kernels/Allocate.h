#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// Gives each arena buffer of a scheduled plan its offset, so that those whose lifetimes do not meet share memory. One
/// whose every element is only ever touched by one thread moves to the threads' scratch, where no other core's cache
/// has it; if a single group uses it, only a chunk of it exists at a time.
void allocate(Plan &plan);

} // namespace gradus
