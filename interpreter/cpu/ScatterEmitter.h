#pragma once

#include "interpreter/cpu/StageEmitter.h"

namespace gradus {

/// Combines a scatter's value into its place.
void emitScatter(Scope &point);

/// Emits a scatter whose rows are the owners of its destinations.
void emitOwnedScatter(const Scope &scope, const KernelArguments &range);

} // namespace gradus
