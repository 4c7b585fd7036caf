#pragma once

#include "interpreter/codegen/Control.h"
#include "passes/kernels/Target.h"

// Functions of a float or a vector of floats, without branches or calls. Each is within 4e-7 of the true value,
// relatively, and right at infinities, NaN and zero.

namespace gradus {

Register emitExp(IRBuilder &ir, Register x, const Target &target);
Register emitExpm1(IRBuilder &ir, Register x, const Target &target);
Register emitLog(IRBuilder &ir, Register x);
Register emitLog1p(IRBuilder &ir, Register x);
Register emitTanh(IRBuilder &ir, Register x);
Register emitErf(IRBuilder &ir, Register x);
Register emitSigmoid(IRBuilder &ir, Register x, const Target &target);

/// `a * b + c`, with one rounding where the processor can.
Register emitMultiplyAdd(IRBuilder &ir, Register a, Register b, Register c);

} // namespace gradus
