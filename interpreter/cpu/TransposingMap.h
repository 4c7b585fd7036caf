#pragma once

#include "interpreter/cpu/StageEmitter.h"

namespace gradus {

/// Emits a stage that has a `transposed` variable, through squares of registers.
void emitTransposingMap(Scope &scope, const KernelArguments &range);

} // namespace gradus
