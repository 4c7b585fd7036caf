#include "ir/ops/primitives/ShapeRules.h"

#include <numbers>

namespace gradus {
namespace {

/// A set of the categories of `categoryOf`.
enum Domain : uint8_t { Bools = 1, Integers = 2, Floats = 4, Numbers = 6, Bits = 3, All = 7 };

Type sameType(ArrayRef<Val> operands, Domain domain) {
  DType dtype = operands[0].dtype();
  if (!(domain >> categoryOf(dtype) & 1))
    fail(operands[0], "{0} is {1}, for which this is not defined", operands[0], dtype);
  for (Val operand : operands)
    requireDType(operand, dtype);
  return Type::tensor(dtype, commonSizes(operands));
}

OpSet::Entry &unary(OpSet &ops, Primitive primitive, StringRef name, Domain domain) {
  return ops.primitive(primitive, gradus::format("gradus::{0}(Tensor x) -> Tensor", name)).shape([domain](Val x) {
    return sameType({x}, domain);
  });
}

OpSet::Entry &twoOperands(OpSet &ops, Primitive primitive, StringRef name) {
  return ops.primitive(primitive, gradus::format("gradus::{0}(Tensor a, Tensor b) -> Tensor", name));
}

OpSet::Entry &binary(OpSet &ops, Primitive primitive, StringRef name, Domain domain) {
  return twoOperands(ops, primitive, name)
      .shape([domain](Val a, Val b) { return sameType({a, b}, domain); })
      .differentiability(domain & Floats ? Differentiability::Differentiable : Differentiability::NotNeeded);
}

OpSet::Entry &comparison(OpSet &ops, Primitive primitive, StringRef name) {
  return twoOperands(ops, primitive, name)
      .shape([](Val a, Val b) { return Type::tensor(DType::Bool, sameType({a, b}, All).sizes()); })
      .differentiability(Differentiability::NotNeeded);
}

Val passThrough(Val g) { return g; }
Val flat(Val g) { return fullLike(g, 0); }
/// The gradient of the operand that is not `beaten`; equal operands share it.
Val unlessBeaten(Val g, Val beaten, Val tied) { return where(beaten, 0, where(tied, g * 0.5, g)); }

void defineUnary(OpSet &ops) {
  unary(ops, Primitive::Neg, "neg", Numbers).doc("`-x`.").grad("x", [](Val g) { return -g; });
  unary(ops, Primitive::Abs, "abs", Numbers).doc("The magnitude.").grad("x", [](Val g, Val, Val x) {
    return g * (convert(x > 0, x.dtype()) - convert(x < 0, x.dtype()));
  });
  unary(ops, Primitive::Floor, "floor", Floats).doc("Rounds down.").grad("x", flat);
  unary(ops, Primitive::Ceil, "ceil", Floats).doc("Rounds up.").grad("x", flat);
  unary(ops, Primitive::Round, "round", Floats).doc("Rounds to nearest, ties to even.").grad("x", flat);
  unary(ops, Primitive::Sqrt, "sqrt", Floats).doc("The square root.").grad("x", [](Val g, Val y) {
    return g / (y * 2);
  });
  unary(ops, Primitive::Exp, "exp", Floats).doc("`e` to the `x`.").grad("x", [](Val g, Val y) { return g * y; });
  unary(ops, Primitive::Log, "log", Floats).doc("The natural logarithm.").grad("x", [](Val g, Val, Val x) {
    return g / x;
  });
  unary(ops, Primitive::Tanh, "tanh", Floats).doc("The hyperbolic tangent.").grad("x", [](Val g, Val y) {
    return g * (1 - y * y);
  });
  unary(ops, Primitive::Erf, "erf", Floats).doc("The error function.").grad("x", [](Val g, Val, Val x) {
    return g * (exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi));
  });
  unary(ops, Primitive::Sigmoid, "sigmoid", Floats).doc("`1 / (1 + exp(-x))`.").grad("x", [](Val g, Val y) {
    return g * (1 - y) * y;
  });
  unary(ops, Primitive::Expm1, "expm1", Floats).doc("`exp(x) - 1`, accurate near 0.").grad("x", [](Val g, Val y) {
    return g * (y + 1);
  });
  unary(ops, Primitive::Log1p, "log1p", Floats).doc("`log(1 + x)`, accurate near 0.").grad("x", [](Val g, Val, Val x) {
    return g / (x + 1);
  });
  unary(ops, Primitive::Sin, "sin", Floats).doc("The sine.").grad("x", [](Val g, Val, Val x) { return g * cos(x); });
  unary(ops, Primitive::Cos, "cos", Floats).doc("The cosine.").grad("x", [](Val g, Val, Val x) { return g * -sin(x); });
  unary(ops, Primitive::Copy, "copy", All)
      .doc("`x`, in memory of its own: where a layout changes.")
      .grad("x", passThrough);
  ops.primitive(Primitive::Convert, "gradus::convert(Tensor x, *, ScalarType dtype) -> Tensor")
      .doc("Rounds to the nearest floating value, or truncates and wraps to an integer.")
      .shape([](Val x, DType dtype) { return Type::tensor(dtype, x.type().sizes()); })
      .grad("x", [](Val g, Val, Val x) { return convert(g, x.dtype()); });
  ops.function("gradus::detach(Tensor x) -> Tensor")
      .doc("`x`, through which no gradient passes.")
      .differentiability(Differentiability::NotNeeded)
      .body(passThrough);
}

void defineArithmetic(OpSet &ops) {
  binary(ops, Primitive::Add, "add", All)
      .doc("`a + b`. Integers wrap; for `Bool`, or.")
      .grad("a", passThrough)
      .grad("b", passThrough);
  binary(ops, Primitive::Sub, "sub", Numbers).doc("`a - b`.").grad("a", passThrough).grad("b", [](Val g) {
    return -g;
  });
  binary(ops, Primitive::Mul, "mul", All)
      .doc("`a * b`.")
      .grad("a", [](Val g, Val, Val, Val b) { return g * b; })
      .grad("b", [](Val g, Val, Val a) { return g * a; });
  binary(ops, Primitive::Div, "div", Numbers)
      .doc("IEEE division. Integers round toward zero, and give 0 for a divisor of 0.")
      .grad("a", [](Val g, Val, Val, Val b) { return g / b; })
      .grad("b", [](Val g, Val y, Val, Val b) { return -(y / b) * g; });
  binary(ops, Primitive::Rem, "rem", Numbers)
      .doc("The remainder with the sign of `a`. Integers give 0 for a divisor of 0.")
      .grad("a", passThrough)
      .grad("b", [](Val g, Val, Val a, Val b) {
        Val quotient = a / b, down = floor(quotient), up = ceil(quotient);
        return -where(quotient < 0, up, down) * g;
      });
  binary(ops, Primitive::Pow, "pow", Numbers)
      .doc("`a` to the `b`.")
      .grad("a",
            [](Val g, Val, Val a, Val b) {
              std::optional<Scalar> fixed = b.splat();
              Val slope = b * pow(a, fixed ? Operand(fixed->toDouble() - 1) : b - 1);
              return fixed && fixed->toBool() ? g * slope : where(b == 0, 0, g * slope);
            })
      .grad("b", [](Val g, Val y, Val a, Val b) {
        Val atZero = a == 0, slope = y * log(a);
        return g * where(atZero & (b >= 0), 0, slope);
      });
  ops.primitive(Primitive::Atan2, "gradus::atan2(Tensor y, Tensor x) -> Tensor")
      .doc("The angle of the point (`x`, `y`).")
      .shape([](Val y, Val x) { return sameType({y, x}, Floats); })
      .grads([](const Vals &gs, const Vals &, Val y, Val x) {
        Val square = x * x, radius = square + y * y, quotient = gs[0] / radius;
        Val scaled = where(radius == 0, 0, quotient);
        return Vals{scaled * x, scaled * -y};
      });
  binary(ops, Primitive::Max, "max", All)
      .doc("The greater operand; NaN wins.")
      .grads([](const Vals &gs, const Vals &, Val a, Val b) {
        Val tied = a == b;
        return Vals{unlessBeaten(gs[0], a < b, tied), unlessBeaten(gs[0], b < a, tied)};
      });
  binary(ops, Primitive::Min, "min", All)
      .doc("The lesser operand; NaN wins.")
      .grads([](const Vals &gs, const Vals &, Val a, Val b) {
        Val tied = a == b;
        return Vals{unlessBeaten(gs[0], b < a, tied), unlessBeaten(gs[0], a < b, tied)};
      });
}

void defineLogic(OpSet &ops) {
  binary(ops, Primitive::And, "and", Bits).doc("Bitwise and.");
  binary(ops, Primitive::Or, "or", Bits).doc("Bitwise or.");
  binary(ops, Primitive::Xor, "xor", Bits).doc("Bitwise exclusive or.");
  binary(ops, Primitive::ShiftLeft, "shift_left", Integers).doc("`a << b`; 0 if `b` is outside the type's width.");
  binary(ops, Primitive::ShiftRight, "shift_right", Integers)
      .doc("`a >> b`, keeping the sign; the sign alone if `b` is outside the type's width.");
  comparison(ops, Primitive::Eq, "eq").doc("`a == b`.");
  comparison(ops, Primitive::Ne, "ne").doc("`a != b`; true for NaN.");
  comparison(ops, Primitive::Lt, "lt").doc("`a < b`.");
  comparison(ops, Primitive::Le, "le").doc("`a <= b`.");
  ops.primitive(Primitive::Select, "gradus::select(Tensor condition, Tensor a, Tensor b) -> Tensor")
      .doc("`a` where `condition` holds, else `b`.")
      .shape([](Val condition, Val a, Val b) {
        requireDType(condition, DType::Bool);
        return Type::tensor(sameType({a, b}, All).dtype(), commonSizes({condition, a, b}));
      })
      .grad("a", [](Val g, Val, Val condition) { return where(condition, g, 0); })
      .grad("b", [](Val g, Val, Val condition) { return where(condition, 0, g); });
  ops.primitive(Primitive::Check, "gradus::check(Tensor x, Tensor ok, *, str message) -> Tensor")
      .doc(
          "`x`, if all of `ok` holds. Else the run fails with `message`, in which `{}` is an offending element of `x`.")
      .effect()
      .shape([](Val x, Val ok, StringRef) {
        requireDType(ok, DType::Bool);
        return Type::tensor(x.dtype(), commonSizes({x, ok}));
      })
      .grad("x", passThrough);
}

} // namespace

void defineElementwisePrimitives(OpSet &ops) {
  defineUnary(ops);
  defineArithmetic(ops);
  defineLogic(ops);
}

} // namespace gradus
