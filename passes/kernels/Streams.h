#pragma once

#include "passes/kernels/Plan.h"

namespace gradus {

/// Decides how large buffers go through the caches: `Slot::bypassesCache`, and `Slot::readAhead` where the processor
/// would not fetch in time. A stage may get slots that it only asks for, on behalf of others in its group.
void chooseStreams(Plan &plan);

} // namespace gradus
