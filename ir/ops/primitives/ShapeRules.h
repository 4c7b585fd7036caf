#pragma once

#include "ir/OpSet.h"

// Users may write primitives by hand, so their shape rules check everything that a kernel relies on.

namespace gradus {

void defineElementwisePrimitives(OpSet &ops);
void defineMovementPrimitives(OpSet &ops);
void defineReductionPrimitives(OpSet &ops);
void defineStructurePrimitives(OpSet &ops);

/// The sizes of operands that must agree, but for the axis `except`, which is the first operand's.
Ints commonSizes(ArrayRef<Val> operands, int64_t except = -1);
void requireDType(Val x, DType dtype);
/// An axis in an attribute counts from the front.
void requireAxis(Val x, int64_t axis);
Combine parseCombine(Val context, StringRef name);

} // namespace gradus
