#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// For each launch, those that must have run before it.
using Dependences = std::vector<SmallVector<int>>;

/// Orders a plan's launches into groups, with a barrier wherever a thread needs what another has touched.
void schedule(Plan &plan, const Dependences &dependences, unsigned threads);

} // namespace gradus
