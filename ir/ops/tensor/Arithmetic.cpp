#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

/// `x * factor`, for an `alpha` or a `value`, which takes no part in promotion.
static Val scaled(Val x, Val factor) {
  if (isFloating(factor.dtype()) && !isFloating(x.dtype()))
    fail(x, "the factor of an integer operand must be an integer");
  if (std::optional<Scalar> known = factor.splat(); known && known->toDouble() == 1)
    return x;
  return x * convert(factor, x.dtype());
}

static Val plus(Val a, Val b, Val alpha) { return a + scaled(b, alpha); }
static Val minus(Val a, Val b, Val alpha) { return a - scaled(b, alpha); }

/// PyTorch refuses a `Bool` on either side of a subtraction, even where promotion would hide it.
static Arg subtracting(Builder &builder, const Schema &schema, Arg::List args, const Rule<Arg> &body) {
  for (size_t position : {0, 1})
    if (detail::readArg<Val>(builder, args, position).dtype() == DType::Bool)
      fail(builder, "cannot subtract with a Bool operand; use logical_not or logical_xor, or convert it");
  return pointwise()(builder, schema, std::move(args), body);
}

static Val asDivisor(Val b) { return isFloating(b.dtype()) ? b : ensure(b, b != 0, "integer division by zero"); }

static Val divideRoundingDown(Val a, Val b) { return detach(floorDivide(a, asDivisor(b))); }

static Val divideInMode(Val a, Val b, std::optional<StringRef> mode) {
  if (!mode)
    return a / b;
  if (*mode == "floor")
    return divideRoundingDown(a, b);
  if (*mode != "trunc")
    fail(a, "the rounding mode must be None, \"trunc\" or \"floor\", not \"{0}\"", *mode);
  return detach(trunc(a / asDivisor(b)));
}

static Arg byRoundingMode(Builder &builder, const Schema &schema, Arg::List args, const Rule<Arg> &body) {
  Wrapper wrapper = pointwise(args[2].isNone() ? Domain::ToFloating : Domain::Numeric);
  return wrapper(builder, schema, std::move(args), body);
}

static Val floorRemainder(Val a, Val b) {
  Val rest = a % asDivisor(b);
  Val restIsNegative = rest < 0;
  Val signsDiffer = restIsNegative != (b < 0);
  Val wraps = signsDiffer & (rest != 0);
  return where(wraps, rest + b, rest);
}

static Val power(Val base, Val exponent) {
  if (base.dtype() == DType::Bool)
    return base | ~exponent;
  return pow(base, exponent);
}

/// The common exponents need no call to the C library.
static Val powerByNumber(Val base, Val exponent) {
  if (isInteger(base.dtype()))
    exponent = ensure(exponent, exponent >= 0, "cannot raise integers to the negative power {}");
  std::optional<Scalar> known = exponent.splat();
  if (!known || !isFloating(base.dtype()))
    return power(base, exponent);
  double n = known->toDouble();
  if (n == 0.5)
    return sqrt(base);
  if (n == -0.5)
    return base.builder().call("aten::rsqrt", {base});
  if (!llvm::is_contained({-2.0, -1.0, 1.0, 2.0, 3.0, 4.0}, n))
    return pow(base, exponent);
  Val result = base;
  for (int count = 1; count < std::abs(n); ++count)
    result = result * base;
  return n < 0 ? 1 / result : result;
}

static Val interpolate(Val start, Val end, Val weight) {
  // From the nearer end, so that both ends are met exactly.
  weight = convert(weight, start.dtype());
  Val isNearStart = abs(weight) < 0.5;
  Val origin = where(isNearStart, start, end);
  Val offset = where(isNearStart, weight, weight - 1);
  return origin + offset * (end - start);
}

static void defineSums(OpSet &ops) {
  ops.composite("aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor")
      .overload("aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor")
      .doc("`self + alpha * other`.")
      .body(plus)
      .around(pointwise())
      .inPlace()
      .out();
  for (StringRef name : {"sub", "subtract"})
    ops.composite(gradus::format("aten::{0}.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", name))
        .overload(gradus::format("aten::{0}.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", name))
        .doc("`self - alpha * other`.")
        .body(minus)
        .around(subtracting)
        .inPlace()
        .out();
  ops.composite("aten::rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor")
      .overload("aten::rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor")
      .doc("`other - alpha * self`.")
      .body(+[](Val a, Val b, Val alpha) { return minus(b, a, alpha); })
      .around(subtracting);
  ops.composite("aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor")
      .doc("`self + value * tensor1 * tensor2`.")
      .autocast(Autocast::Widest)
      .body(+[](Val x, Val a, Val b, Val value) { return x + scaled(a, convert(value, a.dtype())) * b; })
      .around(pointwise(Domain::Numeric))
      .inPlace()
      .out();
  ops.composite("aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor")
      .doc("`self + value * tensor1 / tensor2`.")
      .autocast(Autocast::Widest)
      .body(+[](Val x, Val a, Val b, Val value) { return x + scaled(a, value) / b; })
      .around(pointwise(Domain::Floating))
      .inPlace()
      .out();
  ops.composite("aten::lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor")
      .overload("aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor")
      .doc("`self + weight * (end - self)`.")
      .body(interpolate)
      .around(pointwise(Domain::Floating))
      .inPlace()
      .out();
}

/// An operator of two operands, the second a tensor or a number.
static OpSet::Entry &binary(OpSet &ops, StringRef name, StringRef doc, Val (*formula)(Val, Val), Domain domain) {
  return ops.composite(gradus::format("aten::{0}.Tensor(Tensor self, Tensor other) -> Tensor", name))
      .overload(gradus::format("aten::{0}.Scalar(Tensor self, Scalar other) -> Tensor", name))
      .doc(doc)
      .body(formula)
      .around(pointwise(domain))
      .inPlace()
      .out();
}

static void defineProducts(OpSet &ops) {
  for (StringRef name : {"mul", "multiply"})
    binary(ops, name, "`self * other`.", [](Val a, Val b) { return a * b; }, Domain::Any);
  for (StringRef name : {"div", "divide", "true_divide"})
    binary(ops, name, "`self / other`; integers give `Float`.", [](Val a, Val b) { return a / b; }, Domain::ToFloating);
  for (StringRef name : {"div", "divide"})
    ops.composite(
           gradus::format("aten::{0}.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor", name))
        .overload(
            gradus::format("aten::{0}.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor", name))
        .doc("`self / other`, rounded toward zero (`trunc`), down (`floor`) or not at all (None).")
        .body(divideInMode)
        .around(byRoundingMode)
        .inPlace()
        .out();
  binary(ops, "floor_divide", "`self / other`, rounded down.", divideRoundingDown, Domain::Numeric);
  binary(ops, "remainder", "The remainder with the sign of `other`.", floorRemainder, Domain::Numeric);
  ops.composite("aten::remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor")
      .doc("The remainder with the sign of `other`.")
      .body(floorRemainder)
      .around(pointwise(Domain::Numeric));
  binary(
      ops, "fmod", "The remainder with the sign of `self`.", [](Val a, Val b) { return a % asDivisor(b); },
      Domain::Numeric);
}

static Val crossProduct(Val a, Val b, int64_t axis) {
  if (a.rank() != b.rank() || a.dtype() != b.dtype() || a.size(axis) != 3 || b.size(axis) != 3)
    fail(a, "{0} and {1} need one type and rank, and size 3 along axis {2}", a, b, axis);
  auto turned = [&](Val x, int64_t shift) {
    return x.builder().call("aten::roll", {widen(x), Ints{shift}, Ints{axis}});
  };
  Vals factors{turned(a, -1), turned(b, 1), turned(a, 1), turned(b, -1)};
  Val leading = factors[0] * factors[1];
  return convert(leading - factors[2] * factors[3], a.dtype());
}

static void defineCrossProducts(OpSet &ops) {
  ops.composite("aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor")
      .doc("The cross product of the vectors along `dim`.")
      .autocast(Autocast::Widest)
      .body(crossProduct)
      .out();
  ops.composite("aten::cross(Tensor self, Tensor other, int? dim=None) -> Tensor")
      .doc("The cross product of the vectors along `dim`, by default the first axis of size 3.")
      .autocast(Autocast::Widest)
      .body(+[](Val a, Val b, std::optional<int64_t> axis) {
        ArrayRef<int64_t> sizes = a.type().sizes();
        auto first = llvm::find(sizes, 3);
        return crossProduct(a, b, axis.value_or(first == sizes.end() ? 0 : first - sizes.begin()));
      })
      .out();
}

static void definePowers(OpSet &ops) {
  auto define = [&](StringRef schema, Val (*formula)(Val, Val)) -> OpSet::Entry & {
    return ops.composite(schema)
        .doc("`self` to the power of `exponent`.")
        .autocast(Autocast::Fp32)
        .body(formula)
        .around(pointwise())
        .out();
  };
  define("aten::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", power).inPlace();
  define("aten::pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", powerByNumber).inPlace();
  define("aten::pow.Scalar(Scalar self, Tensor exponent) -> Tensor", power);
  ops.composite("aten::square(Tensor self) -> Tensor")
      .doc("`self * self`.")
      .autocast(Autocast::Fp32)
      .body(+[](Val x) { return x.builder().call("aten::pow", {x.asNumber(false), 2}); })
      .inPlace()
      .out();
}

void defineArithmetic(OpSet &ops) {
  defineSums(ops);
  defineProducts(ops);
  defineCrossProducts(ops);
  definePowers(ops);
}

} // namespace gradus
