#include "interpreter/codegen/Math.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsX86.h"

#include <limits>
#include <numbers>

// The coefficients are minimax fits, lowest power first, by iteratively reweighted least squares on the stated ranges.

namespace gradus {
namespace {

constexpr double Infinity = std::numeric_limits<double>::infinity();
/// ln 2 in two parts, the first short enough that its product with any exponent is exact.
constexpr double Ln2High = 0x1.62ep-1, Ln2Low = std::numbers::ln2 - Ln2High;

/// Constants and small formulas in the type of one operand.
struct Formula {
  IRBuilder &ir;
  llvm::Type *floats;
  llvm::Type *integers = floats->getWithNewType(ir.getInt32Ty());

  Register real(double value) const { return llvm::ConstantFP::get(floats, value); }
  Register whole(int32_t value) const { return llvm::ConstantInt::getSigned(integers, value); }
  Register multiplyAdd(Register a, double b, Register c) const { return emitMultiplyAdd(ir, a, real(b), c); }
  Register magnitude(Register x) const { return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }
  /// NaN stays.
  Register clamp(Register x, double low, double high) const {
    x = ir.CreateSelect(ir.CreateFCmpOLT(x, real(low)), real(low), x);
    return ir.CreateSelect(ir.CreateFCmpOGT(x, real(high)), real(high), x);
  }
  Register polynomial(Register x, ArrayRef<double> coefficients) const {
    Register sum = real(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = emitMultiplyAdd(ir, sum, x, real(coefficient));
    return sum;
  }
  /// `exp(r) - 1` for |r| up to ln(2) / 2.
  Register smallExpm1(Register r) const {
    Register tail = polynomial(r, {0.5, 0.166665429, 0.0416662816, 0.00836660159, 0.00139464813});
    return emitMultiplyAdd(ir, ir.CreateFMul(r, r), tail, r);
  }
  /// `x * P(x^2) / Q(x^2)`, for an odd function that is 1 from `limit` on.
  Register saturating(Register x, double limit, ArrayRef<double> p, ArrayRef<double> q) const {
    Register square = ir.CreateFMul(x, x);
    Register numerator = ir.CreateFMul(x, polynomial(square, p));
    Register ratio = ir.CreateFDiv(numerator, polynomial(square, q));
    return clamp(ir.CreateSelect(ir.CreateFCmpOLT(square, real(limit * limit)), ratio, x), -1, 1);
  }
};

constexpr unsigned ScaledLanes = 16;

/// `x * 2^n` by AVX-512's instruction, which does not compute the lanes that vanish.
Register scaleOrZero(IRBuilder &ir, Register x, Register n, Register vanishes) {
  constexpr int CurrentRounding = 4;
  Registers parts;
  for (unsigned first = 0; first < llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements();
       first += ScaledLanes) {
    auto part = [&](Register whole) {
      return ir.CreateShuffleVector(whole, llvm::createSequentialMask(first, ScaledLanes, 0));
    };
    Register own = part(x), kept = ir.CreateBitCast(ir.CreateNot(part(vanishes)), ir.getInt16Ty());
    parts.push_back(ir.CreateIntrinsic(
        llvm::Intrinsic::x86_avx512_mask_scalef_ps_512, {},
        {own, part(n), llvm::Constant::getNullValue(own->getType()), kept, ir.getInt32(CurrentRounding)}));
  }
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir, parts);
}

} // namespace

Register emitMultiplyAdd(IRBuilder &ir, Register a, Register b, Register c) {
  return ir.CreateIntrinsic(llvm::Intrinsic::fmuladd, {a->getType()}, {a, b, c});
}

Register emitExp(IRBuilder &ir, Register x, const Target &target) {
  Formula f{ir, x->getType()};
  // Adding this leaves the nearest integer in the low bits.
  constexpr double Rounder = 0x1.8p23;
  // Far below the range the result is 0 anyway, and reaching it through subnormal numbers is slow.
  Register vanishes = ir.CreateFCmpOLT(x, f.real(-104));
  auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(f.floats);
  bool scales = target.scalesByPowers && vector && vector->getNumElements() % ScaledLanes == 0;
  x = ir.CreateSelect(ir.CreateFCmpOGT(x, f.real(89)), f.real(89), x);
  if (!scales)
    x = ir.CreateSelect(vanishes, f.real(0), x);
  Register shifted = f.multiplyAdd(x, std::numbers::log2e, f.real(Rounder));
  Register n = ir.CreateFSub(shifted, f.real(Rounder));
  Register r = f.multiplyAdd(n, -Ln2Low, f.multiplyAdd(n, -Ln2High, x));
  Register mantissa = ir.CreateFAdd(f.smallExpm1(r), f.real(1));
  if (scales)
    return scaleOrZero(ir, mantissa, n, vanishes);
  // 2^n in two factors, since n may be beyond a float's exponent.
  Register exponent = ir.CreateBitCast(shifted, f.integers);
  Register half = ir.CreateShl(ir.CreateLShr(exponent, 1), 23), rest = ir.CreateSub(ir.CreateShl(exponent, 23), half);
  Register partly = ir.CreateBitCast(ir.CreateAdd(ir.CreateBitCast(mantissa, f.integers), half), f.floats);
  Register result = ir.CreateFMul(partly, ir.CreateBitCast(ir.CreateAdd(rest, f.whole(127 << 23)), f.floats));
  return ir.CreateSelect(ir.CreateFCmpUNO(x, x), x, ir.CreateSelect(vanishes, f.real(0), result));
}

Register emitExpm1(IRBuilder &ir, Register x, const Target &target) {
  Formula f{ir, x->getType()};
  Register isSmall = ir.CreateFCmpOLT(f.magnitude(x), f.real(std::numbers::ln2 / 2));
  Register small = ir.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, f.smallExpm1(x), x);
  return ir.CreateSelect(isSmall, small, ir.CreateFSub(emitExp(ir, x, target), f.real(1)));
}

Register emitLog(IRBuilder &ir, Register x) {
  Formula f{ir, x->getType()};
  constexpr int32_t BitsOfHalfSqrt2 = 0x3F3504F3;
  Register isSubnormal = ir.CreateFCmpOLT(x, f.real(0x1p-126));
  Register bits = ir.CreateBitCast(ir.CreateSelect(isSubnormal, ir.CreateFMul(x, f.real(0x1p23)), x), f.integers);
  // x = 2^e * (1 + t), with 1 + t between sqrt(1/2) and sqrt(2).
  Register exponent = ir.CreateAShr(ir.CreateSub(bits, f.whole(BitsOfHalfSqrt2)), 23);
  Register t = ir.CreateFSub(ir.CreateBitCast(ir.CreateSub(bits, ir.CreateShl(exponent, 23)), f.floats), f.real(1));
  Register e = ir.CreateSIToFP(ir.CreateSub(exponent, ir.CreateSelect(isSubnormal, f.whole(23), f.whole(0))), f.floats);
  Register tail = f.polynomial(t, {-0.5, 0.333333168, -0.250008111, 0.200022809, -0.166245219, 0.141813047,
                                   -0.131292233, 0.128809881, -0.0785738128});
  Register small = emitMultiplyAdd(ir, ir.CreateFMul(t, t), tail, ir.CreateFMul(e, f.real(Ln2Low)));
  Register result = f.multiplyAdd(e, Ln2High, ir.CreateFAdd(small, t));
  result = ir.CreateSelect(ir.CreateFCmpOLT(x, f.real(Infinity)), result, x);
  result = ir.CreateSelect(ir.CreateFCmpOEQ(x, f.real(0)), f.real(-Infinity), result);
  return ir.CreateSelect(ir.CreateFCmpOLT(x, f.real(0)), llvm::ConstantFP::getNaN(f.floats), result);
}

Register emitLog1p(IRBuilder &ir, Register x) {
  Formula f{ir, x->getType()};
  // The quotient undoes the rounding of 1 + x.
  Register sum = ir.CreateFAdd(x, f.real(1)), kept = ir.CreateFSub(sum, f.real(1)), logarithm = emitLog(ir, sum);
  Register corrected = ir.CreateFMul(logarithm, ir.CreateFDiv(x, kept));
  corrected = ir.CreateSelect(ir.CreateFCmpOEQ(kept, x), logarithm, corrected);
  return ir.CreateSelect(ir.CreateFCmpOEQ(kept, f.real(0)), x, corrected);
}

Register emitTanh(IRBuilder &ir, Register x) {
  return Formula{ir, x->getType()}.saturating(x, 9.02, {1, 0.133797177, 0.00349403436, 2.05834787e-05, 1.33190697e-08},
                                              {1, 0.46713033, 0.0258710724, 0.000328309254, 7.76201826e-07});
}

Register emitErf(IRBuilder &ir, Register x) {
  return Formula{ir, x->getType()}.saturating(
      x, 3.92, {1.12837915, 0.190407282, 0.0527488369, 0.00376565372, 0.000284883857, 2.05008489e-06},
      {1, 0.502076801, 0.114109454, 0.0149692897, 0.00116254501, 3.80917496e-05});
}

Register emitSigmoid(IRBuilder &ir, Register x, const Target &target) {
  Formula f{ir, x->getType()};
  return ir.CreateFDiv(f.real(1), ir.CreateFAdd(emitExp(ir, ir.CreateFNeg(x), target), f.real(1)));
}

} // namespace gradus
