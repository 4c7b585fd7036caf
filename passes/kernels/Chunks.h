#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// Gives each group of a scheduled plan its chunk and its strips, in which a launch touches about `chunkBytes`.
void chooseChunks(Plan &plan, int64_t chunkBytes);

} // namespace gradus
