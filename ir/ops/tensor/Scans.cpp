#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

static Val runningSum(Val x, Axis axis, std::optional<DType> dtype) {
  x = forAccumulation(x, dtype);
  return x.rank() == 0 ? x : convert(scan(widen(x), axis, Combine::Add), x.dtype());
}

static Val runningProduct(Val x, Axis axis, std::optional<DType> dtype) {
  x = forAccumulation(x, dtype);
  return x.rank() == 0 ? x : convert(x.builder().call("gradus::cumprod", {widen(x), axis.index}), x.dtype());
}

/// Before the first zero, dividing by an element takes it out of the later products. The first zero needs those
/// products without it, and what follows it changes nothing.
static Val runningProductGradient(Val g, Val y, Val x, int64_t axis) {
  auto sumFromHere = [&](Val terms) { return flip(scan(flip(terms, axis), axis, Combine::Add), axis); };
  Val isZero = x == 0;
  Val zerosSoFar = scan(convert(isZero, DType::Long), axis, Combine::Add);
  Val isFirstZero = isZero & (zerosSoFar == 1);
  Val atFirstZero = sumFromHere(g * scan(where(isFirstZero, 1, x), axis, Combine::Mul));
  Val fromFirstZero = where(isFirstZero, atFirstZero, 0);
  Val beforeZeros = sumFromHere(g * y) / x;
  return where(zerosSoFar == 0, beforeZeros, fromFirstZero);
}

static Vals runningExtreme(Val original, int64_t axis, Combine combine) {
  Val x = withAxis(original);
  Val isRecord = x == scan(x, axis, combine);
  if (isFloating(x.dtype()))
    isRecord = isRecord | isNaN(x);
  Val position = scan(where(isRecord, indicesAlong(x, axis), 0), axis, Combine::Max);
  return {withoutAddedAxis(gather(x, position, axis), original), withoutAddedAxis(position, original)};
}

/// Doubles the reach of each element in every round. Shifting by one maximum for the row would underflow at its start.
static Val runningLogSumExp(Val x, Axis axis) {
  Val y = widen(convertInto(Domain::Floating, x));
  int64_t size = x.rank() == 0 ? 1 : x.extent(axis);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    Val joined =
        callBroadcast("gradus::logaddexp", {slice(y, axis, 0, size - reach), slice(y, axis, reach, size - reach)});
    y = concat({slice(y, axis, 0, reach), joined}, axis);
  }
  return convert(y, x.dtype());
}

static Val differences(Val x, int64_t order, Axis axis, std::optional<Val> before, std::optional<Val> after) {
  requireRankAtLeast(x, 1);
  if (order < 0)
    fail(x, "the order must not be negative, but is {0}", order);
  if (order > 0 && (before || after)) {
    Vals parts{before.value_or(Val()), x, after.value_or(Val())};
    llvm::erase_if(parts, [](Val part) { return !part; });
    x = x.builder().call("aten::cat", {parts, axis.index});
  }
  // Each order shortens the axis, and an empty one stays so.
  if (Dim size = x.size(axis); size.isStatic() && order >= size.constant())
    return slice(x, axis, 0, 0);
  constexpr int64_t MaxOrder = 1024;
  if (order > MaxOrder)
    fail(x, "the order is {0}, but at most {1} is supported", order, MaxOrder);
  for (; order > 0; --order) {
    Dim count = maximum(x.size(axis) - 1, 0);
    Val earlier = slice(x, axis, 0, count);
    Val later = slice(x, axis, x.size(axis) - count, count);
    x = x.dtype() == DType::Bool ? later ^ earlier : later - earlier;
  }
  return x;
}

void defineScans(OpSet &ops) {
  ops.composite("aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor")
      .doc("The running sum along `dim`; `Long` for integers.")
      .autocast(Autocast::Fp32)
      .body(runningSum)
      .inPlace()
      .out();
  ops.function("gradus::cumprod(Tensor x, *, int axis) -> Tensor")
      .doc("The running product along `axis`, with a gradient that is right at zeros.")
      .body(+[](Val x, int64_t axis) { return scan(x, axis, Combine::Mul); })
      .grad("x", runningProductGradient);
  ops.composite("aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor")
      .doc("The running product along `dim`; `Long` for integers.")
      .autocast(Autocast::Fp32)
      .body(runningProduct)
      .inPlace()
      .out();
  ops.composite("aten::cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)")
      .doc("The running maximum along `dim`, and its last position.")
      .body(+[](Val x, Axis axis) { return runningExtreme(x, axis, Combine::Max); })
      .out();
  ops.composite("aten::cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)")
      .doc("The running minimum along `dim`, and its last position.")
      .body(+[](Val x, Axis axis) { return runningExtreme(x, axis, Combine::Min); })
      .out();
  ops.composite("aten::logcumsumexp(Tensor self, int dim) -> Tensor")
      .doc("`log(cumsum(exp(self)))` along `dim`, without overflow.")
      .autocast(Autocast::Fp32)
      .body(runningLogSumExp)
      .out();
  ops.composite("aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor")
      .doc("The differences of neighbours along `dim`, `n` times over.")
      .body(differences)
      .out();
}

} // namespace gradus
