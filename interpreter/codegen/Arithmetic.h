#pragma once

#include "interpreter/codegen/Control.h"
#include "ir/Primitives.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// The elementwise primitives on scalars or vectors, as `evaluate` defines them. In a register a `Bool` is one bit, and
/// a 16-bit float is the `float` of the same value.
class Arithmetic {
public:
  Arithmetic(IRBuilder &ir, const Target &target) : ir(ir), target(target) {}

  llvm::Type *registerType(DType dtype) const;
  llvm::Type *memoryType(DType dtype) const;
  Register fromMemory(Register stored, DType dtype) const;
  Register toMemory(Register value, DType dtype) const;

  Register constant(Scalar value, DType dtype) const;
  Register convert(Register x, DType from, DType to) const;
  /// `dtype` is that of the last operand. The operands have the same number of lanes.
  Register apply(Primitive primitive, DType dtype, ArrayRef<Register> operands) const;
  Register combine(Combine how, DType dtype, Register a, Register b) const;
  /// Combines a vector's lanes into a scalar, in a fixed order.
  Register combineLanes(Combine how, DType dtype, Register vector) const;

private:
  Register roundTo(Register x, DType dtype) const;
  Register applyFloating(Primitive primitive, Register a, Register b) const;
  Register applyInteger(Primitive primitive, DType dtype, Register a, Register b) const;
  Register power(Register base, Register exponent) const;
  Register integerPower(Register base, Register exponent, bool isSigned) const;
  Register divide(bool wantsRemainder, bool isSigned, Register a, Register b) const;
  Register callLibrary(StringRef name, ArrayRef<Register> operands) const;

  IRBuilder &ir;
  const Target &target;
};

} // namespace gradus
