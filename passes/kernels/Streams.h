#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// Sets `Slot::readAhead` where a stage goes through a large buffer with jumps that the processor does not foresee.
void chooseStreams(Plan &plan);

} // namespace gradus
