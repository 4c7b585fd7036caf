#pragma once

#include "interpreter/codegen/Control.h"

namespace gradus {

/// Calls `produce` for `inCount` vectors of `lanes` lanes, and `consume` for the first `outCount` of their transposes.
void emitTranspose(IRBuilder &ir, unsigned lanes, Register inCount, function_ref<Register(Register)> produce,
                   Register outCount, function_ref<void(Register, Register)> consume);

} // namespace gradus
