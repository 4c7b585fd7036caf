#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

using Binary = Val (*)(Val, Val);

static OpSet::Entry &predicate(OpSet &ops, StringRef schema, StringRef doc) {
  return ops.composite(schema).doc(doc).differentiability(Differentiability::NotNeeded);
}

static void defineComparison(OpSet &ops, std::initializer_list<StringRef> names, StringRef symbol, Binary formula) {
  for (StringRef name : names)
    predicate(ops, gradus::format("aten::{0}.Tensor(Tensor self, Tensor other) -> Tensor", name),
              gradus::format("Whether `self {0} other`.", symbol))
        .overload(gradus::format("aten::{0}.Scalar(Tensor self, Scalar other) -> Tensor", name))
        .body(formula)
        .around(exactPointwise())
        .inPlace()
        .out();
}

/// `aten::bitwise_and`, and Python's spellings of it: `__and__` and `__iand__`.
static void defineBitwise(OpSet &ops, StringRef name, StringRef pythonName, StringRef symbol, Binary formula) {
  std::string doc = gradus::format("`self {0} other`, bit by bit.", symbol);
  auto define = [&](const std::string &schema) -> OpSet::Entry & {
    return predicate(ops, schema, doc).body(formula).around(exactPointwise(Domain::Integral));
  };
  define(gradus::format("aten::bitwise_{0}.Tensor(Tensor self, Tensor other) -> Tensor", name))
      .overload(gradus::format("aten::bitwise_{0}.Scalar(Tensor self, Scalar other) -> Tensor", name))
      .inPlace()
      .out();
  define(gradus::format("aten::bitwise_{0}.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", name));
  define(gradus::format("aten::__{0}__.Tensor(Tensor self, Tensor other) -> Tensor", pythonName))
      .overload(gradus::format("aten::__{0}__.Scalar(Tensor self, Scalar other) -> Tensor", pythonName))
      .inPlace();
}

static void defineLogical(OpSet &ops, StringRef name, StringRef doc, Binary formula) {
  predicate(ops, gradus::format("aten::logical_{0}(Tensor self, Tensor other) -> Tensor", name), doc)
      .body([formula](Val a, Val b) {
        Val first = convert(a, DType::Bool).asNumber(false);
        return formula(first, convert(b, DType::Bool));
      })
      .inPlace()
      .out();
}

static Val isClose(Val a, Val b, double relative, double absolute, bool nanIsEqual) {
  if (!(relative >= 0 && absolute >= 0))
    fail(a, "the tolerances must not be negative");
  Val isEqual = a == b;
  if (nanIsEqual && isFloating(a.dtype())) {
    Val isMissing = isNaN(a);
    isEqual = isEqual | (isMissing & isNaN(b));
  }
  Val wanted = convertInto(Domain::ToFloating, b);
  Val distance = abs(convertInto(Domain::ToFloating, a) - wanted);
  Val isNear = distance <= absolute + abs(wanted * relative);
  return isEqual | (isNear & isFinite(distance));
}

static Val allAsNumber(Val flags) { return reduceAll(flags, Combine::Min).asNumber(); }

static Arg isSameTensor(Val a, Val b) {
  if (a.rank() != b.rank())
    return false;
  Val same = a.builder().number(true);
  for (int64_t axis : range(a.rank())) {
    Dim first = a.size(axis);
    Dim second = b.size(axis);
    if (differ(first, second))
      return false;
    if (first != second) {
      same = same & (first.toVal(a.builder()) == second);
      Dim common = minimum(first, second);
      a = slice(a, axis, 0, common);
      b = slice(b, axis, 0, common);
    }
  }
  return same & allAsNumber(a == b);
}

static Val isIn(Val elements, Val set, Ignored, bool invert) {
  DType common = resultType({elements, set});
  Val candidates = unsqueeze(convert(elements, common).asNumber(false), elements.rank());
  Val matches = candidates == flatten(convert(set, common).asNumber(false));
  Val found = squeeze(reduce(matches, {elements.rank()}, Combine::Max), {elements.rank()});
  return invert ? ~found : found;
}

static void defineTests(OpSet &ops) {
  auto define = [&](StringRef name, StringRef doc, Val (*formula)(Val)) {
    predicate(ops, gradus::format("aten::{0}(Tensor self) -> Tensor", name), doc)
        .body(formula)
        .around(exactPointwise());
  };
  define("isnan", "Whether each element is NaN.", isNaN);
  define("isinf", "Whether each element is infinite.", isInfinite);
  define("isposinf", "Whether each element is plus infinity.",
         [](Val x) { return convert(x, DType::Double) == Infinity; });
  define("isneginf", "Whether each element is minus infinity.",
         [](Val x) { return convert(x, DType::Double) == -Infinity; });
  define("isfinite", "Whether each element is neither infinite nor NaN.", isFinite);
  define("signbit", "Whether each element is negative, or -0.", isNegative);

  StringRef closeness = "(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False)";
  predicate(ops, gradus::format("aten::isclose{0} -> Tensor", closeness),
            "Whether `|self - other| <= atol + rtol * |other|`.")
      .body(isClose)
      .around(pointwise());
  predicate(ops, gradus::format("aten::allclose{0} -> bool", closeness), "Whether `isclose` holds for all elements.")
      .body(+[](Builder &builder, Val a, Val b, double relative, double absolute, bool nanIsEqual) {
        return allAsNumber(builder.call("aten::isclose", {a, b, relative, absolute, nanIsEqual}));
      });
  predicate(ops, "aten::equal(Tensor self, Tensor other) -> bool", "Whether sizes and elements are all equal.")
      .body(isSameTensor);
  StringRef options = "*, bool assume_unique=False, bool invert=False) -> Tensor";
  predicate(ops, gradus::format("aten::isin.Tensor_Tensor(Tensor elements, Tensor test_elements, {0}", options),
            "Whether each element is among the test elements.")
      .overload(gradus::format("aten::isin.Tensor_Scalar(Tensor elements, Scalar test_element, {0}", options))
      .overload(gradus::format("aten::isin.Scalar_Tensor(Scalar element, Tensor test_elements, {0}", options))
      .body(isIn);
}

void defineLogic(OpSet &ops) {
  defineComparison(ops, {"eq"}, "==", [](Val a, Val b) { return a == b; });
  defineComparison(ops, {"ne", "not_equal"}, "!=", [](Val a, Val b) { return a != b; });
  defineComparison(ops, {"lt", "less"}, "<", [](Val a, Val b) { return a < b; });
  defineComparison(ops, {"le", "less_equal"}, "<=", [](Val a, Val b) { return a <= b; });
  defineComparison(ops, {"gt", "greater"}, ">", [](Val a, Val b) { return a > b; });
  defineComparison(ops, {"ge", "greater_equal"}, ">=", [](Val a, Val b) { return a >= b; });
  defineTests(ops);

  Binary both = [](Val a, Val b) { return a & b; };
  Binary either = [](Val a, Val b) { return a | b; };
  Binary justOne = [](Val a, Val b) { return a ^ b; };
  defineLogical(ops, "and", "Whether both are not zero.", both);
  defineLogical(ops, "or", "Whether either is not zero.", either);
  defineLogical(ops, "xor", "Whether just one is not zero.", justOne);
  predicate(ops, "aten::logical_not(Tensor self) -> Tensor", "Whether each element is zero.")
      .body(+[](Val x) { return ~convert(x, DType::Bool); })
      .around(exactPointwise())
      .inPlace()
      .out();

  defineBitwise(ops, "and", "and", "&", both);
  defineBitwise(ops, "or", "or", "|", either);
  defineBitwise(ops, "xor", "xor", "^", justOne);
  defineBitwise(ops, "left_shift", "lshift", "<<", [](Val x, Val bits) { return shiftLeft(x, bits); });
  defineBitwise(ops, "right_shift", "rshift", ">>", [](Val x, Val bits) { return shiftRight(x, bits); });
  predicate(ops, "aten::bitwise_not(Tensor self) -> Tensor", "`~self`, bit by bit.")
      .body(+[](Val x) { return ~x; })
      .around(exactPointwise(Domain::Integral))
      .inPlace()
      .out();
}

} // namespace gradus
