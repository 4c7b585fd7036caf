#include "interpreter/codegen/Arithmetic.h"

#include "interpreter/codegen/Math.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/Module.h"

namespace gradus {

/// `scalar`, with as many lanes as `model`.
static llvm::Type *shapedLike(Register model, llvm::Type *scalar) { return model->getType()->getWithNewType(scalar); }

static bool isSigned(DType dtype) { return dtype != DType::Byte && dtype != DType::Bool; }

static const llvm::ConstantFP *uniformConstant(Register value) {
  const auto *constant = llvm::dyn_cast<llvm::Constant>(value);
  if (constant && constant->getType()->isVectorTy())
    constant = constant->getSplatValue();
  return llvm::dyn_cast_or_null<llvm::ConstantFP>(constant);
}

llvm::Type *Arithmetic::registerType(DType dtype) const {
  if (isFloating(dtype))
    return dtype == DType::Double ? ir.getDoubleTy() : ir.getFloatTy();
  return dtype == DType::Bool ? ir.getInt1Ty() : memoryType(dtype);
}

llvm::Type *Arithmetic::memoryType(DType dtype) const {
  return isFloating(dtype) && !isLowPrecision(dtype) ? registerType(dtype) : ir.getIntNTy(8 * byteSize(dtype));
}

Register Arithmetic::fromMemory(Register stored, DType dtype) const {
  llvm::Type *floats = shapedLike(stored, ir.getFloatTy());
  switch (dtype) {
  case DType::Bool: return ir.CreateIsNotNull(stored);
  case DType::Half: return ir.CreateFPExt(ir.CreateBitCast(stored, shapedLike(stored, ir.getHalfTy())), floats);
  case DType::BFloat16:
    return ir.CreateBitCast(ir.CreateShl(ir.CreateZExt(stored, shapedLike(stored, ir.getInt32Ty())), 16), floats);
  default: return stored;
  }
}

/// The 16 bits that `fromMemory` widened to `value`, if it did, so that a copy or a rounded result is stored as it is.
static Register narrowSource(Register value, DType dtype) {
  auto operandOf = [](Register result, unsigned opcode) -> Register {
    auto *instruction = llvm::dyn_cast_or_null<llvm::Instruction>(result);
    return instruction && instruction->getOpcode() == opcode ? instruction->getOperand(0) : nullptr;
  };
  using Op = llvm::Instruction;
  Register source = dtype == DType::Half ? operandOf(operandOf(value, Op::FPExt), Op::BitCast)
                                         : operandOf(operandOf(operandOf(value, Op::BitCast), Op::Shl), Op::ZExt);
  return source && source->getType()->isIntOrIntVectorTy(16) ? source : nullptr;
}

Register Arithmetic::toMemory(Register value, DType dtype) const {
  llvm::Type *stored = shapedLike(value, memoryType(dtype));
  if (!isLowPrecision(dtype))
    return ir.CreateZExtOrBitCast(value, stored);
  if (Register source = narrowSource(value, dtype))
    return source;
  if (dtype == DType::Half)
    return ir.CreateBitCast(ir.CreateFPTrunc(value, shapedLike(value, ir.getHalfTy())), stored);
  return ir.CreateTrunc(ir.CreateLShr(ir.CreateBitCast(value, shapedLike(value, ir.getInt32Ty())), 16), stored);
}

Register Arithmetic::roundTo(Register x, DType dtype) const {
  if (!isLowPrecision(dtype))
    return x;
  auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  if (dtype == DType::Half || (target.roundsToBFloat16 && vector && vector->getNumElements() >= 8)) {
    Register narrow = ir.CreateFPTrunc(x, shapedLike(x, dtype == DType::Half ? ir.getHalfTy() : ir.getBFloatTy()));
    return fromMemory(ir.CreateBitCast(narrow, shapedLike(x, ir.getInt16Ty())), dtype);
  }
  // Without an instruction for it, `fptrunc` would call a function for each element.
  llvm::Type *words = shapedLike(x, ir.getInt32Ty());
  Register bits = ir.CreateBitCast(x, words);
  Register tie = ir.CreateAdd(ir.CreateAnd(ir.CreateLShr(bits, 16), 1), llvm::ConstantInt::get(words, 0x7FFF));
  Register rounded = ir.CreateBitCast(ir.CreateAnd(ir.CreateAdd(bits, tie), 0xFFFF0000), x->getType());
  return ir.CreateSelect(ir.CreateFCmpUNO(x, x), llvm::ConstantFP::getNaN(x->getType()), rounded);
}

Register Arithmetic::constant(Scalar value, DType dtype) const {
  if (isFloating(dtype))
    return llvm::ConstantFP::get(registerType(dtype), value.toDouble());
  return llvm::ConstantInt::get(registerType(dtype), value.toInt(), isSigned(dtype));
}

Register Arithmetic::convert(Register x, DType from, DType to) const {
  llvm::Type *type = shapedLike(x, registerType(to));
  if (from == to)
    return x;
  if (to == DType::Bool)
    return isFloating(from) ? ir.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType())) : ir.CreateIsNotNull(x);
  if (isFloating(to)) {
    Register real = isFloating(from) ? ir.CreateFPCast(x, type)
                    : isSigned(from) ? ir.CreateSIToFP(x, type)
                                     : ir.CreateUIToFP(x, type);
    return holdsExactly(to, from) ? real : roundTo(real, to);
  }
  if (!isFloating(from))
    return ir.CreateIntCast(x, type, isSigned(from));
  llvm::Type *longs = shapedLike(x, ir.getInt64Ty());
  Register fits =
      ir.CreateFCmpOLT(ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x), llvm::ConstantFP::get(x->getType(), 0x1p63));
  Register whole = ir.CreateFPToSI(x, longs);
  return ir.CreateTrunc(ir.CreateSelect(fits, whole, llvm::ConstantInt::getSigned(longs, INT64_MIN)), type);
}

/// Calls the C library on each lane in turn.
Register Arithmetic::callLibrary(StringRef name, ArrayRef<Register> operands) const {
  llvm::Type *scalar = operands[0]->getType()->getScalarType();
  llvm::FunctionCallee function = ir.GetInsertBlock()->getModule()->getOrInsertFunction(
      name.str() + (scalar->isFloatTy() ? "f" : ""),
      llvm::FunctionType::get(scalar, SmallVector<llvm::Type *>(operands.size(), scalar), false));
  auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(operands[0]->getType());
  if (!vector)
    return ir.CreateCall(function, operands);
  Registers result{operands[0]};
  emitFor(ir, ir.getInt64(0), ir.getInt64(vector->getNumElements()), 1, result, [&](Register lane) {
    Registers arguments;
    for (Register operand : operands)
      arguments.push_back(ir.CreateExtractElement(operand, lane));
    result[0] = ir.CreateInsertElement(result[0], ir.CreateCall(function, arguments), lane);
  });
  return result[0];
}

Register Arithmetic::power(Register base, Register exponent) const {
  const llvm::ConstantFP *known = uniformConstant(exponent);
  for (int count : {1, 2, 3, 4, -1}) {
    if (!known || !known->isExactlyValue(count))
      continue;
    Register result = base;
    for (int done = 1; done < count; ++done)
      result = ir.CreateFMul(result, base);
    return count < 0 ? ir.CreateFDiv(llvm::ConstantFP::get(base->getType(), 1), result) : result;
  }
  return callLibrary("pow", {base, exponent});
}

Register Arithmetic::applyFloating(Primitive primitive, Register a, Register b) const {
  bool isSingle = a->getType()->getScalarType()->isFloatTy();
  auto function = [&](Register (*formula)(IRBuilder &, Register), StringRef name) {
    return isSingle ? formula(ir, a) : callLibrary(name, {a});
  };
  switch (primitive) {
  case Primitive::Neg: return ir.CreateFNeg(a);
  case Primitive::Abs: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
  case Primitive::Floor: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a);
  case Primitive::Ceil: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::ceil, a);
  case Primitive::Round: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::nearbyint, a);
  case Primitive::Sqrt: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
  case Primitive::Exp: return isSingle ? emitExp(ir, a, target) : callLibrary("exp", {a});
  case Primitive::Log: return function(emitLog, "log");
  case Primitive::Tanh: return function(emitTanh, "tanh");
  case Primitive::Erf: return function(emitErf, "erf");
  case Primitive::Expm1: return isSingle ? emitExpm1(ir, a, target) : callLibrary("expm1", {a});
  case Primitive::Log1p: return function(emitLog1p, "log1p");
  case Primitive::Sigmoid: {
    Register one = llvm::ConstantFP::get(a->getType(), 1);
    return isSingle ? emitSigmoid(ir, a, target)
                    : ir.CreateFDiv(one, ir.CreateFAdd(callLibrary("exp", {ir.CreateFNeg(a)}), one));
  }
  case Primitive::Sin: return callLibrary("sin", {a});
  case Primitive::Cos: return callLibrary("cos", {a});
  case Primitive::Add: return ir.CreateFAdd(a, b);
  case Primitive::Sub: return ir.CreateFSub(a, b);
  case Primitive::Mul: return ir.CreateFMul(a, b);
  case Primitive::Div: return ir.CreateFDiv(a, b);
  case Primitive::Rem: return callLibrary("fmod", {a, b});
  case Primitive::Pow: return power(a, b);
  case Primitive::Atan2: return callLibrary("atan2", {a, b});
  case Primitive::Max:
  case Primitive::Min: {
    Register yields = primitive == Primitive::Max ? ir.CreateFCmpOLT(a, b) : ir.CreateFCmpOLT(b, a);
    Register chosen = ir.CreateSelect(yields, b, a);
    return uniformConstant(b) && !uniformConstant(b)->isNaN() ? chosen
                                                              : ir.CreateSelect(ir.CreateFCmpUNO(b, b), b, chosen);
  }
  case Primitive::Eq: return ir.CreateFCmpOEQ(a, b);
  case Primitive::Ne: return ir.CreateFCmpUNE(a, b);
  case Primitive::Lt: return ir.CreateFCmpOLT(a, b);
  case Primitive::Le: return ir.CreateFCmpOLE(a, b);
  default: llvm_unreachable("the shape rules admit no other primitive on floats");
  }
}

Register Arithmetic::divide(bool wantsRemainder, bool isSigned, Register a, Register b) const {
  // The processor traps on a divisor of 0, and on the least integer over -1.
  Register zero = llvm::Constant::getNullValue(a->getType());
  Register byZero = ir.CreateIsNull(b);
  Register byMinusOne = isSigned ? ir.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(b->getType())) : byZero;
  Register safe = ir.CreateSelect(ir.CreateOr(byZero, byMinusOne), llvm::ConstantInt::get(b->getType(), 1), b);
  if (wantsRemainder)
    return isSigned ? ir.CreateSRem(a, safe) : ir.CreateURem(a, safe);
  Register quotient = isSigned ? ir.CreateSDiv(a, safe) : ir.CreateUDiv(a, safe);
  return ir.CreateSelect(byZero, zero, ir.CreateSelect(byMinusOne, ir.CreateNeg(a), quotient));
}

Register Arithmetic::integerPower(Register base, Register exponent, bool isSigned) const {
  llvm::Type *type = base->getType();
  Register one = llvm::ConstantInt::get(type, 1), zero = llvm::Constant::getNullValue(type);
  Registers state{one, base, exponent};
  emitFor(ir, ir.getInt64(0), ir.getInt64(type->getScalarSizeInBits()), 1, state, [&](Register) {
    Register isOdd = ir.CreateIsNotNull(ir.CreateAnd(state[2], one));
    state[0] = ir.CreateSelect(isOdd, ir.CreateMul(state[0], state[1]), state[0]);
    state[1] = ir.CreateMul(state[1], state[1]);
    state[2] = ir.CreateLShr(state[2], 1);
  });
  if (!isSigned)
    return state[0];
  // Under a negative exponent only 1 and -1 survive, and for them the bits gave the right result.
  Register isUnit = ir.CreateICmpEQ(applyInteger(Primitive::Abs, DType::Long, base, base), one);
  return ir.CreateSelect(ir.CreateOr(isUnit, ir.CreateIsNotNeg(exponent)), state[0], zero);
}

Register Arithmetic::applyInteger(Primitive primitive, DType dtype, Register a, Register b) const {
  auto less = [&](Register x, Register y) { return isSigned(dtype) ? ir.CreateICmpSLT(x, y) : ir.CreateICmpULT(x, y); };
  switch (primitive) {
  case Primitive::Neg: return ir.CreateNeg(a);
  case Primitive::Abs: return isSigned(dtype) ? ir.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, ir.getFalse()) : a;
  case Primitive::Add: return dtype == DType::Bool ? ir.CreateOr(a, b) : ir.CreateAdd(a, b);
  case Primitive::Sub: return ir.CreateSub(a, b);
  case Primitive::Mul: return dtype == DType::Bool ? ir.CreateAnd(a, b) : ir.CreateMul(a, b);
  case Primitive::Div:
  case Primitive::Rem: return divide(primitive == Primitive::Rem, isSigned(dtype), a, b);
  case Primitive::Pow: return integerPower(a, b, isSigned(dtype));
  case Primitive::Max: return dtype == DType::Bool ? ir.CreateOr(a, b) : ir.CreateSelect(less(a, b), b, a);
  case Primitive::Min: return dtype == DType::Bool ? ir.CreateAnd(a, b) : ir.CreateSelect(less(b, a), b, a);
  case Primitive::And: return ir.CreateAnd(a, b);
  case Primitive::Or: return ir.CreateOr(a, b);
  case Primitive::Xor: return ir.CreateXor(a, b);
  case Primitive::ShiftLeft:
  case Primitive::ShiftRight: {
    Register last = llvm::ConstantInt::get(a->getType(), 8 * byteSize(dtype) - 1), isInside = ir.CreateICmpULE(b, last);
    Register count = ir.CreateSelect(isInside, b, last);
    if (primitive == Primitive::ShiftRight && isSigned(dtype))
      return ir.CreateAShr(a, count);
    Register shifted = primitive == Primitive::ShiftLeft ? ir.CreateShl(a, count) : ir.CreateLShr(a, count);
    return ir.CreateSelect(isInside, shifted, llvm::Constant::getNullValue(a->getType()));
  }
  case Primitive::Eq: return ir.CreateICmpEQ(a, b);
  case Primitive::Ne: return ir.CreateICmpNE(a, b);
  case Primitive::Lt: return less(a, b);
  case Primitive::Le: return ir.CreateNot(less(b, a));
  default: llvm_unreachable("the shape rules admit no other primitive on integers");
  }
}

Register Arithmetic::apply(Primitive primitive, DType dtype, ArrayRef<Register> operands) const {
  if (primitive == Primitive::Select)
    return ir.CreateSelect(operands[0], operands[1], operands[2]);
  if (!isFloating(dtype))
    return applyInteger(primitive, dtype, operands.front(), operands.back());
  Register result = applyFloating(primitive, operands.front(), operands.back());
  bool isExact = primitive <= Primitive::Round || primitive >= Primitive::Max;
  return isExact ? result : roundTo(result, dtype);
}

Register Arithmetic::combine(Combine how, DType dtype, Register a, Register b) const {
  constexpr Primitive ByCombine[] = {Primitive::None, Primitive::Add, Primitive::Mul, Primitive::Max, Primitive::Min};
  return how == Combine::Set ? b : apply(ByCombine[static_cast<int>(how)], dtype, {a, b});
}

Register Arithmetic::combineLanes(Combine how, DType dtype, Register vector) const {
  if (dtype == DType::Bool)
    return how == Combine::Add || how == Combine::Max ? ir.CreateOrReduce(vector) : ir.CreateAndReduce(vector);
  for (unsigned half = llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements() / 2; half > 1;
       half /= 2) {
    Register low = ir.CreateShuffleVector(vector, llvm::createSequentialMask(0, half, 0));
    vector = combine(how, dtype, low, ir.CreateShuffleVector(vector, llvm::createSequentialMask(half, half, 0)));
  }
  Register first = ir.CreateExtractElement(vector, uint64_t{0});
  return combine(how, dtype, first, ir.CreateExtractElement(vector, 1));
}

} // namespace gradus
