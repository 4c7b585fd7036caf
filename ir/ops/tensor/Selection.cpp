#include "ir/ops/tensor/Formulas.h"

#include <cfloat>

namespace gradus {
using namespace formulas;

static Val bounded(Val x, std::optional<Val> low, std::optional<Val> high) {
  if (!low && !high)
    fail(x, "needs at least one of `min` and `max`");
  x = low ? max(x, *low) : x;
  return high ? min(x, *high) : x;
}

/// With numbers as bounds, the gradient passes only strictly between them.
static Val clampToNumbers(Val x, std::optional<Val> low, std::optional<Val> high) {
  Val result = bounded(x, low, high);
  if (!isFloating(x.dtype()))
    return result;
  Val isInside = low ? x > *low : x < *high;
  if (low && high)
    isInside = isInside & (x < *high);
  return where(isInside, x, detach(result));
}

static Val clampToTensors(Val x, std::optional<Val> low, std::optional<Val> high) {
  return low && high ? callBroadcast("gradus::clamp", {x, *low, *high}) : bounded(x, low, high);
}

/// Halves `g` where `tie` holds between distinct bounds, and is `otherwise` elsewhere.
static Val sharedAt(Val tie, Val g, Val low, Val high, Val otherwise) {
  Val isShared = tie & (low < high);
  return where(isShared, g * 0.5, otherwise);
}

static void defineClampFunction(OpSet &ops) {
  ops.function("gradus::clamp(Tensor x, Tensor low, Tensor high) -> Tensor")
      .doc("`min(max(x, low), high)`, with PyTorch's gradients where the bounds meet or cross.")
      .body(+[](Val x, Val low, Val high) { return bounded(x, low, high); })
      .grad(
          "x",
          +[](Val g, Val, Val x, Val low, Val high) {
            Val isBelow = x < low;
            Val inside = where(isBelow | (x > high), 0, g);
            Val isLow = x == low;
            return sharedAt(isLow | (x == high), g, low, high, inside);
          })
      .grad(
          "low",
          +[](Val g, Val, Val x, Val low, Val high) {
            Val isBelow = x < low;
            Val below = where(isBelow & (low <= high), g, 0);
            return sharedAt(x == low, g, low, high, below);
          })
      .grad(
          "high", +[](Val g, Val, Val x, Val low, Val high) {
            Val isAbove = x > high;
            Val above = where(isAbove | (high < low), g, 0);
            return sharedAt(x == high, g, low, high, above);
          });
}

template <class Formula> static OpSet::Entry &selecting(OpSet &ops, StringRef schema, StringRef doc, Formula formula) {
  return ops.composite(schema).doc(doc).body(formula).around(exactPointwise()).out();
}

static void defineClamps(OpSet &ops) {
  defineClampFunction(ops);
  for (StringRef name : {"clamp", "clip"}) {
    StringRef doc = "`self`, raised to `min` and then lowered to `max`.";
    selecting(ops, gradus::format("aten::{0}(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor", name), doc,
              clampToNumbers)
        .inPlace();
    selecting(ops, gradus::format("aten::{0}.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor", name),
              doc, clampToTensors)
        .inPlace();
  }
  auto greater = +[](Val a, Val b) { return max(a, b); };
  auto lesser = +[](Val a, Val b) { return min(a, b); };
  selecting(
      ops, "aten::clamp_min(Tensor self, Scalar min) -> Tensor", "`self`, raised to `min`.",
      +[](Val x, Val low) { return clampToNumbers(x, low, std::nullopt); })
      .inPlace();
  selecting(ops, "aten::clamp_min.Tensor(Tensor self, Tensor min) -> Tensor", "`self`, raised to `min`.", greater)
      .inPlace();
  selecting(
      ops, "aten::clamp_max(Tensor self, Scalar max) -> Tensor", "`self`, lowered to `max`.",
      +[](Val x, Val high) { return clampToNumbers(x, std::nullopt, high); })
      .inPlace();
  selecting(ops, "aten::clamp_max.Tensor(Tensor self, Tensor max) -> Tensor", "`self`, lowered to `max`.", lesser)
      .inPlace();

  selecting(ops, "aten::maximum(Tensor self, Tensor other) -> Tensor", "The greater of two elements; NaN wins.",
            greater)
      .overload("aten::max.other(Tensor self, Tensor other) -> Tensor");
  selecting(ops, "aten::minimum(Tensor self, Tensor other) -> Tensor", "The lesser of two elements; NaN wins.", lesser)
      .overload("aten::min.other(Tensor self, Tensor other) -> Tensor");
}

/// `extreme` of two elements, or the one that is not NaN.
template <Val (*Extreme)(Operand, Operand)> static Val skippingNaN(Val a, Val b) {
  if (!isFloating(a.dtype()))
    return Extreme(a, b);
  Val extreme = Extreme(a, b);
  Val unlessFirst = where(isNaN(a), b, extreme);
  return where(isNaN(b), a, unlessFirst);
}

static Val choose(Val condition, Val whenTrue, Val whenFalse) { return where(asMask(condition), whenTrue, whenFalse); }

static Val fillWhere(Val x, Val mask, Val value) {
  mask = asMask(mask);
  return where(mask, fillValue(value, x.dtype()), x);
}

static double largestFinite(DType dtype) {
  switch (dtype) {
  case DType::Half: return 0x1.ffcp15;
  case DType::BFloat16: return 0x1.fep127;
  case DType::Float: return FLT_MAX;
  default: return DBL_MAX;
  }
}

static Val replaceNonFinite(Val x, std::optional<double> nan, std::optional<double> above,
                            std::optional<double> below) {
  if (!isFloating(x.dtype()))
    return x;
  Val y = where(isNaN(x), nan.value_or(0), x);
  y = where(x == Infinity, above.value_or(largestFinite(x.dtype())), y);
  return where(x == -Infinity, below.value_or(-largestFinite(x.dtype())), y);
}

void defineSelection(OpSet &ops) {
  defineClamps(ops);
  selecting(ops, "aten::fmax(Tensor self, Tensor other) -> Tensor", "The greater of two elements; NaN loses.",
            skippingNaN<max>);
  selecting(ops, "aten::fmin(Tensor self, Tensor other) -> Tensor", "The lesser of two elements; NaN loses.",
            skippingNaN<min>);
  ops.composite("aten::where.self(Tensor condition, Tensor self, Tensor other) -> Tensor")
      .overload("aten::where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor")
      .overload("aten::where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor")
      .overload("aten::where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor")
      .doc("`self` where `condition` holds, else `other`.")
      .body(choose)
      .out();
  ops.composite("aten::masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor")
      .overload("aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor")
      .doc("`value` where `mask` holds, else `self`.")
      .body(fillWhere)
      .inPlace();
  ops.composite("aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor")
      .doc("Replaces NaN and the infinities, by default with 0 and the largest finite numbers.")
      .body(replaceNonFinite)
      .inPlace()
      .out();
}

} // namespace gradus
