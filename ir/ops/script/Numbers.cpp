// Python's arithmetic on `int`, `float` and `bool`, in 64 bits.

#include "ir/ops/script/Script.h"

#include <numbers>

namespace gradus {
namespace {

using Schemas = std::vector<std::string>;

/// For two numbers of any kind. Without `result`, two `int`s give an `int` and the other pairs a `float`.
Schemas binary(StringRef name, StringRef result = "") {
  auto schema = [&](StringRef overload, StringRef a, StringRef b, StringRef natural) {
    return gradus::format("{0}.{1}({2} a, {3} b) -> {4}", name, overload, a, b, result.empty() ? natural : result);
  };
  return {schema("int", "int", "int", "int"), schema("float", "float", "float", "float"),
          schema("int_float", "int", "float", "float"), schema("float_int", "float", "int", "float")};
}

Schemas unary(StringRef name, StringRef result = "") {
  Schemas schemas;
  for (StringRef type : {"int", "float"})
    schemas.push_back(gradus::format("{0}.{1}({1} a) -> {2}", name, type, result.empty() ? type : result));
  return schemas;
}

Schemas operator+(Schemas a, const Schemas &b) {
  llvm::append_range(a, b);
  return a;
}

Schemas bitwise(StringRef name) {
  return {gradus::format("{0}.bool(bool a, bool b) -> bool", name),
          gradus::format("{0}.int(int a, int b) -> int", name)};
}

Val real(Val x) { return convert(x, DType::Double); }
/// Python's arithmetic takes a `bool` as an `int`.
Val arithmetic(Val x) { return x.dtype() == DType::Bool ? convert(x, DType::Long) : x; }
bool areIntegers(Val a, Val b) { return !isFloating(a.dtype()) && !isFloating(b.dtype()); }
Val divisor(Val a, Val b) { return areIntegers(a, b) ? check(arithmetic(b), b != 0, "division by zero") : b; }

Val floorDivide(Val a, Val b) {
  b = divisor(a, b);
  if (!areIntegers(a, b))
    return floor(real(a) / b);
  Val rest = a % b;
  return a / b - convert((rest != 0) & ((rest < 0) != (b < 0)), DType::Long);
}

Val remainder(Val a, Val b) {
  b = divisor(a, b);
  Val rest = a % b;
  return where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest);
}

Val toInteger(Val x) {
  return isFloating(x.dtype()) ? convert(check(x, isFinite(x), "{} is no integer"), DType::Long) : x;
}

template <Primitive Operation> Val apply(Val a, Val b) {
  return elementwise(Operation, {arithmetic(a), arithmetic(b)});
}

template <Val (*Function)(Val)> Val ofReal(Val a) { return Function(real(a)); }

template <Primitive Operation> Val fold(Builder &builder, const Vals &items, std::optional<Scalar> empty) {
  if (items.empty() && !empty)
    fail(builder, "the list is empty");
  Val total = empty ? builder.number(*empty) : items[0];
  for (Val item : items)
    total = elementwise(Operation, {total, empty && empty->dtype() == DType::Bool ? item != 0 : item});
  return total;
}

void defineOperators(OpSet &ops) {
  script(ops, binary("aten::add"), "`a + b`.").body(apply<Primitive::Add>);
  script(ops, binary("aten::sub"), "`a - b`.").body(apply<Primitive::Sub>);
  script(ops, binary("aten::mul"), "`a * b`.").body(apply<Primitive::Mul>);
  script(ops, binary("aten::div", "float"), "`a / b`.").body([](Val a, Val b) { return real(a) / real(b); });
  script(ops, binary("aten::floordiv"), "`a // b`.").body(floorDivide);
  script(ops, {"aten::__round_to_zero_floordiv.int(int a, int b) -> int"}, "`a / b`, rounded toward zero.")
      .body([](Val a, Val b) { return a / divisor(a, b); });
  script(ops, binary("aten::remainder"), "`a % b`, which has the sign of `b`.").body(remainder);
  script(ops, binary("aten::fmod", "float"), "`math.fmod(a, b)`.").body([](Val a, Val b) { return real(a) % real(b); });
  script(ops, binary("aten::pow", "float"), "`a ** b`.").body([](Val a, Val b) { return pow(real(a), real(b)); });
  script(ops,
         {"aten::divmod.int(int x, int y) -> (int, int)", "aten::divmod.float(float x, float y) -> (float, float)"},
         "`x // y` and `x % y`.")
      .body([](Val x, Val y) { return Vals{floorDivide(x, y), remainder(x, y)}; });
  script(ops, unary("aten::neg"), "`-a`.").body([](Val a) { return -arithmetic(a); });
  script(ops, unary("prim::abs"), "`abs(a)`.").body([](Val a) { return abs(a); });
  script(ops, binary("prim::min"), "`min(a, b)`.").body([](Val a, Val b) { return where(b < a, b, a); });
  script(ops, binary("prim::max"), "`max(a, b)`.").body([](Val a, Val b) { return where(a < b, b, a); });

  auto comparison = [](StringRef name) { return binary(name, "bool"); };
  script(ops, comparison("aten::eq") + Schemas{"aten::eq.bool(bool a, bool b) -> bool"}, "`a == b`.")
      .body(apply<Primitive::Eq>);
  script(ops, comparison("aten::ne") + Schemas{"aten::ne.bool(bool a, bool b) -> bool"}, "`a != b`.")
      .body(apply<Primitive::Ne>);
  script(ops, comparison("aten::lt"), "`a < b`.").body(apply<Primitive::Lt>);
  script(ops, comparison("aten::le"), "`a <= b`.").body(apply<Primitive::Le>);
  script(ops, comparison("aten::gt"), "`a > b`.").body([](Val a, Val b) { return a > b; });
  script(ops, comparison("aten::ge"), "`a >= b`.").body([](Val a, Val b) { return a >= b; });

  script(ops, bitwise("aten::__and__"), "`a & b`.").body([](Val a, Val b) { return a & b; });
  script(ops, bitwise("aten::__or__"), "`a | b`.").body([](Val a, Val b) { return a | b; });
  script(ops, bitwise("aten::__xor__"), "`a ^ b`.").body([](Val a, Val b) { return a ^ b; });
  script(ops, {"aten::__not__(bool self) -> bool"}, "`not self`.").body([](Val a) { return ~convert(a, DType::Bool); });
  script(ops, {"aten::__lshift__.int(int a, int b) -> int"}, "`a << b`.").body(apply<Primitive::ShiftLeft>);
  script(ops, {"aten::__rshift__.int(int a, int b) -> int"}, "`a >> b`.").body(apply<Primitive::ShiftRight>);

  script(ops, {"aten::__range_length(int lo, int hi, int step) -> int"}, "`len(range(lo, hi, step))`.")
      .body([](Val lo, Val hi, Val step) {
        Val span = where(step > 0, hi - lo, lo - hi);
        return where(span > 0, (span - 1) / abs(check(step, step != 0, "the step must not be 0")) + 1, 0);
      });
  script(ops, {"aten::__derive_index(int index, int start, int step) -> int"}, "`start + index * step`.")
      .body([](Val index, Val start, Val step) { return start + index * step; });
}

void defineMath(OpSet &ops) {
  auto function = [&](StringRef name) -> OpSet::Entry & {
    return script(ops, unary("aten::" + name.str(), "float"), gradus::format("`math.{0}(a)`.", name));
  };
  function("sqrt").body(ofReal<sqrt>);
  function("exp").body(ofReal<exp>);
  function("expm1").body(ofReal<expm1>);
  function("log").body(ofReal<log>);
  function("log1p").body(ofReal<log1p>);
  function("sin").body(ofReal<sin>);
  function("cos").body(ofReal<cos>);
  function("tanh").body(ofReal<tanh>);
  function("erf").body(ofReal<erf>);
  function("fabs").body(ofReal<abs>);
  function("radians").body([](Val a) { return a * (std::numbers::pi / 180); });
  function("degrees").body([](Val a) { return a * (180 / std::numbers::pi); });
  for (StringRef name : {"log10", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc"})
    function(name).body(
        [name](Builder &builder, Val a) { return builder.call("aten::" + name.str(), {real(a).asNumber(false)}); });
  script(ops, binary("aten::log", "float"), "`math.log(a, b)`.").body([](Val a, Val b) {
    Val numerator = log(real(a));
    return numerator / log(real(b));
  });
  script(ops, binary("aten::atan2", "float"), "`math.atan2(a, b)`.").body([](Val a, Val b) {
    return atan2(real(a), real(b));
  });
  script(ops, unary("aten::floor", "int"), "`math.floor(a)`.").body([](Val a) { return toInteger(floor(a)); });
  script(ops, unary("aten::ceil", "int"), "`math.ceil(a)`.").body([](Val a) { return toInteger(ceil(a)); });
  script(ops, unary("aten::round", "float"), "The nearest whole number; ties go to the even one.").body(ofReal<round>);
  script(ops, {"aten::isnan.float(float a) -> bool"}, "`math.isnan(a)`.").body(isNaN);
  script(ops, {"aten::isinf.float(float a) -> bool"}, "`math.isinf(a)`.").body([](Val a) {
    return abs(real(a)) == Scalar::highest(DType::Double);
  });
  script(ops, {"aten::isfinite.float(float a) -> bool"}, "`math.isfinite(a)`.").body(isFinite);
}

void defineListReductions(OpSet &ops) {
  auto ofList = [](StringRef name, StringRef result = "") {
    Schemas schemas;
    for (StringRef type : {"int", "float", "bool"})
      schemas.push_back(gradus::format("{0}.{1}_list({1}[] self) -> {2}", name, type, result.empty() ? type : result));
    return schemas;
  };
  script(ops, ofList("prim::min"), "`min(self)`.").body([](Builder &builder, const Vals &items) {
    return fold<Primitive::Min>(builder, items, std::nullopt);
  });
  script(ops, ofList("prim::max"), "`max(self)`.").body([](Builder &builder, const Vals &items) {
    return fold<Primitive::Max>(builder, items, std::nullopt);
  });
  script(ops, ofList("aten::sum", "Scalar"), "`sum(self)`.").body([](Builder &builder, const Vals &items) {
    return fold<Primitive::Add>(builder, items, 0);
  });
  script(ops, ofList("aten::any", "bool"), "`any(self)`.").body([](Builder &builder, const Vals &items) {
    return fold<Primitive::Or>(builder, items, false);
  });
  script(ops, ofList("aten::all", "bool"), "`all(self)`.").body([](Builder &builder, const Vals &items) {
    return fold<Primitive::And>(builder, items, true);
  });
}

} // namespace

void defineNumberArithmetic(OpSet &ops) {
  defineOperators(ops);
  defineMath(ops);
  defineListReductions(ops);
}

} // namespace gradus
