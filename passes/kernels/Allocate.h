#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// Gives each arena buffer of a scheduled plan its offset, so that those whose lifetimes do not meet share memory. One
/// that a single group writes and reads row by row moves to the threads' scratch.
void allocate(Plan &plan);

} // namespace gradus
