#pragma once

#include "passes/kernels/Plan.h"
#include "passes/kernels/Precedence.h"

namespace gradus {

/// Orders a plan's launches into groups, with a barrier wherever a thread needs what another has touched.
void schedule(Plan &plan, const Precedence &order, unsigned threads);

} // namespace gradus
