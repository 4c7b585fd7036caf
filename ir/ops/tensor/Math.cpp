#include "ir/ops/tensor/Formulas.h"

#include <cmath>
#include <numbers>

namespace gradus {
using namespace formulas;
using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;

namespace {

/// A function of one operand.
struct Unary {
  SmallVector<StringRef, 2> names;
  StringRef doc;
  Val (*formula)(Val x);
  /// Where differentiating the formula would be slow, inexact or unlike PyTorch.
  Val (*gradient)(Val g, Val y, Val x) = nullptr;
  Autocast autocast = Autocast::Follow;
};

} // namespace

static void define(OpSet &ops, const Wrapper &promotion, const Unary &unary) {
  std::string function = gradus::format("gradus::{0}", unary.names.front());
  if (unary.gradient)
    ops.function(function + "(Tensor x) -> Tensor").doc(unary.doc).body(unary.formula).grad("x", unary.gradient);
  for (StringRef name : unary.names)
    ops.composite(gradus::format("aten::{0}(Tensor self) -> Tensor", name))
        .doc(unary.doc)
        .autocast(unary.autocast)
        .body([function, formula = unary.gradient ? nullptr : unary.formula](Builder &builder, Val x) {
          return formula ? formula(x) : builder.call(function, {x});
        })
        .around(promotion)
        .inPlace()
        .out();
}

static Val withSignOf(Val source, Val magnitude) {
  Val flips = isNegative(source);
  return where(flips, -magnitude, magnitude);
}

/// Exact at whole powers of the base, since callers round such logarithms down.
static Val logToBase(Val x, double base) {
  Val y = log(x) / std::log(base);
  Val whole = round(y);
  return where(pow(base, whole) == x, whole, y);
}

/// `sqrt(1 - x * x)`, accurate near both ends.
static Val complement(Val x) {
  Val below = 1 - x;
  return sqrt(below * (1 + x));
}

static Val hyperbolicCosine(Val x) {
  Val root = exp(abs(x) * 0.5); // exp(|x|) would overflow before the result does.
  Val growing = root * 0.5 * root;
  return growing + 0.25 / growing;
}

static Val hyperbolicSine(Val x) {
  Val size = abs(x);
  Val grown = expm1(size);
  Val small = (grown + grown / (grown + 1)) * 0.5;
  Val large = hyperbolicCosine(x);
  return withSignOf(x, where(size < 20, small, large));
}

/// Beyond this, `x * x + 1` is `x * x` in every floating type.
static constexpr double Huge = 1e9;

static Val inverseHyperbolicSine(Val x) {
  Val size = abs(x);
  Val square = x * x;
  Val small = log1p(size + square / (1 + sqrt(1 + square)));
  Val large = log(size) + ln2;
  return withSignOf(x, where(size < Huge, small, large));
}

static Val inverseHyperbolicCosine(Val x) {
  Val excess = x - 1;
  Val root = sqrt(excess);
  Val small = log1p(excess + root * sqrt(x + 1));
  Val large = log(x) + ln2;
  return where(x < Huge, small, large);
}

static Val inverseHyperbolicTangent(Val x) {
  Val rising = log1p(x);
  return (rising - log1p(-x)) * 0.5;
}

/// `1 - erf(x)` cancels in the tail, where Laplace's continued fraction converges quickly.
static Val complementaryError(Val x) {
  Val fraction = x;
  for (int term = x.dtype() == DType::Double ? 96 : 24; term > 0; --term)
    fraction = x + 0.5 * term / fraction;
  Val tail = exp(-x * x) * inv_sqrtpi / fraction;
  Val body = 1 - erf(x);
  return where(x > 1.5, tail, body);
}

/// Winitzki's estimate, refined by Halley's method.
static Val inverseError(Val x) {
  constexpr double Fit = 0.147;
  Val target = convert(x, DType::Double);
  Val logarithm = log1p(-target * target);
  Val middle = logarithm * 0.5 + 2 / (pi * Fit);
  Val square = middle * middle;
  Val y = withSignOf(target, sqrt(max(sqrt(square - logarithm / Fit) - middle, 0)));
  for (int step = 0; step < 3; ++step) {
    Val miss = erf(y) - target;
    Val newton = miss * exp(y * y) / (2 * inv_sqrtpi);
    y = y - newton / (1 + y * newton);
  }
  Val isPole = abs(target) == 1;
  return convert(where(isPole, target * Infinity, y), x.dtype());
}

/// The gamma function's asymptotic series are exact to `Double` this far up, and the recurrence leads there.
static constexpr int GammaShift = 10;

/// `sum(coefficients[i] / x^(2 * i))`.
static Val seriesInInverseSquare(Val x, ArrayRef<double> coefficients) {
  Val variable = 1 / (x * x);
  Val total = fullLike(x, coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    total = total * variable + coefficient;
  return total;
}

/// `pi * x`, less the nearest multiple of pi.
static Val reducedAngle(Val x) { return (x - round(x)) * pi; }

static Val logGamma(Val given) {
  Val x = convert(given, DType::Double);
  Val z = where(x < 0, 1 - x, x);
  Val y = fullLike(x, 0);
  for (int step = 0; step < GammaShift; ++step, z = z + 1)
    y = y - log(z);
  y = y + seriesInInverseSquare(z, {1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188, -691.0 / 360360}) / z;
  Val growth = log(z) - 1;
  y = y + (z - 0.5) * growth + (std::log(2 * pi) - 1) / 2;
  Val reflected = log(pi / abs(sin(reducedAngle(x)))) - y;
  y = where(x < 0, reflected, y);
  return convert(where(isInfinite(x), Infinity, y), given.dtype());
}

static Val digamma(Val given) {
  Val x = convert(given, DType::Double);
  Val z = where(x < 0, 1 - x, x);
  Val y = fullLike(x, 0);
  for (int step = 0; step < GammaShift; ++step, z = z + 1)
    y = y - 1 / z;
  Val series = seriesInInverseSquare(z, {1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760});
  y = y - (series / z + 0.5) / z;
  y = y + log(z);
  // Where nothing is reflected, a pole of the cotangent would still spoil the gradient.
  Val angle = reducedAngle(where(x < 0, x, 0.5));
  Val cosine = cos(angle);
  Val reflected = y - pi * cosine / sin(angle);
  reflected = where(angle == 0, NotANumber, reflected);
  return convert(where(x < 0, reflected, y), given.dtype());
}

static void defineExact(OpSet &ops) {
  const Unary table[] = {
      {{"neg", "negative"}, "`-self`.", [](Val x) { return -x; }},
      {{"abs", "absolute"}, "The absolute value.", abs},
      {{"floor"}, "Rounds down.", floor},
      {{"ceil"}, "Rounds up.", ceil},
      {{"round"}, "Rounds to nearest, ties to even.", round},
      {{"trunc", "fix"}, "Rounds toward zero.", trunc},
      {{"relu"},
       "The operand where it is positive or NaN, else 0.",
       [](Val x) { return max(x, 0); },
       [](Val g, Val y, Val) { return where(y <= 0, 0, g); }},
  };
  for (const Unary &unary : table)
    define(ops, exactPointwise(Domain::Numeric), unary);
  define(ops, exactPointwise(), {{"sign", "sgn"}, "-1, 0 or 1; 0 for NaN.", sign});
  define(ops, pointwise(Domain::Floating), {{"frac"}, "The fractional part.", [](Val x) { return x - trunc(x); }});
  ops.composite("aten::round.decimals(Tensor self, *, int decimals) -> Tensor")
      .doc("Rounds to `decimals` places, ties to even.")
      .body(+[](Val x, int64_t decimals) {
        double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
        return decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale;
      })
      .around(pointwise(Domain::Floating))
      .inPlace()
      .out();
}

static void defineExponentials(OpSet &ops) {
  constexpr Autocast Fp32 = Autocast::Fp32;
  const Unary table[] = {
      {{"reciprocal"},
       "`1 / self`.",
       [](Val x) { return 1 / x; },
       [](Val g, Val y, Val) { return y * y * -1 * g; },
       Fp32},
      {{"sqrt"}, "The square root.", sqrt},
      {{"rsqrt"},
       "One over the square root.",
       [](Val x) { return 1 / sqrt(x); },
       [](Val g, Val y, Val) { return y * y * y * -0.5 * g; },
       Fp32},
      {{"exp"}, "The exponential.", exp, nullptr, Fp32},
      {{"exp2", "special_exp2"}, "2 to the power of `self`.", [](Val x) { return pow(2, x); }},
      {{"expm1", "special_expm1"}, "`exp(self) - 1`, accurate near 0.", expm1, nullptr, Fp32},
      {{"log"}, "The natural logarithm.", log, nullptr, Fp32},
      {{"log1p", "special_log1p"}, "`log(1 + self)`, accurate near 0.", log1p, nullptr, Fp32},
      {{"log2"},
       "The logarithm to base 2.",
       [](Val x) { return logToBase(x, 2); },
       [](Val g, Val, Val x) { return g / (x * ln2); },
       Fp32},
      {{"log10"},
       "The logarithm to base 10.",
       [](Val x) { return logToBase(x, 10); },
       [](Val g, Val, Val x) { return g / (x * ln10); },
       Fp32},
      {{"sigmoid", "special_expit"}, "`1 / (1 + exp(-self))`.", sigmoid},
      {{"lgamma", "special_gammaln"},
       "The logarithm of the magnitude of the gamma function.",
       logGamma,
       [](Val g, Val, Val x) { return g * digamma(x); }},
      {{"digamma", "special_digamma"}, "The derivative of `lgamma`.", digamma},
      {{"erf", "special_erf"}, "The error function.", erf},
      {{"erfc", "special_erfc"},
       "The complementary error function.",
       complementaryError,
       [](Val g, Val, Val x) { return exp(-x * x) * (-2 * inv_sqrtpi) * g; }},
      {{"erfinv", "special_erfinv"},
       "The inverse error function.",
       inverseError,
       [](Val g, Val y, Val) { return exp(y * y) / (2 * inv_sqrtpi) * g; },
       Fp32},
  };
  for (const Unary &unary : table)
    define(ops, pointwise(Domain::ToFloating), unary);
}

static void defineTrigonometry(OpSet &ops) {
  constexpr Autocast Fp32 = Autocast::Fp32;
  const Unary table[] = {
      {{"sin"}, "The sine.", sin},
      {{"cos"}, "The cosine.", cos},
      {{"tan"},
       "The tangent.",
       [](Val x) {
         Val sine = sin(x);
         return sine / cos(x);
       },
       [](Val g, Val y, Val) { return g * (1 + y * y); },
       Fp32},
      {{"asin", "arcsin"},
       "The inverse sine.",
       [](Val x) { return atan2(x, complement(x)); },
       [](Val g, Val, Val x) { return g / complement(x); },
       Fp32},
      {{"acos", "arccos"},
       "The inverse cosine.",
       [](Val x) { return atan2(complement(x), x); },
       [](Val g, Val, Val x) { return -(g / complement(x)); },
       Fp32},
      {{"atan", "arctan"},
       "The inverse tangent.",
       [](Val x) { return atan2(x, 1); },
       [](Val g, Val, Val x) { return g / (1 + x * x); }},
      {{"sinh"},
       "The hyperbolic sine.",
       hyperbolicSine,
       [](Val g, Val, Val x) { return g * hyperbolicCosine(x); },
       Fp32},
      {{"cosh"},
       "The hyperbolic cosine.",
       hyperbolicCosine,
       [](Val g, Val, Val x) { return g * hyperbolicSine(x); },
       Fp32},
      {{"tanh"}, "The hyperbolic tangent.", tanh},
      {{"asinh", "arcsinh"},
       "The inverse hyperbolic sine.",
       inverseHyperbolicSine,
       [](Val g, Val, Val x) { return g / sqrt(x * x + 1); }},
      {{"acosh", "arccosh"},
       "The inverse hyperbolic cosine.",
       inverseHyperbolicCosine,
       [](Val g, Val, Val x) { return g / sqrt(x * x - 1); }},
      {{"atanh", "arctanh"},
       "The inverse hyperbolic tangent.",
       inverseHyperbolicTangent,
       [](Val g, Val, Val x) { return g / (1 - x * x); }},
      {{"deg2rad"}, "Degrees to radians.", [](Val x) { return x * (pi / 180); }},
      {{"rad2deg"}, "Radians to degrees.", [](Val x) { return x * (180 / pi); }},
  };
  for (const Unary &unary : table)
    define(ops, pointwise(Domain::ToFloating), unary);
}

static Val logAddExp(Val a, Val b) {
  Val rest = log1p(exp(-abs(a - b)));
  Val total = max(a, b) + rest;
  Val isEqual = a == b;
  return where(isEqual & isInfinite(a), a, total);
}

static Val timesLog(Val x, Val y) {
  Val isZero = x == 0;
  Val vanishes = isZero & ~isNaN(y);
  return where(vanishes, 0, x * log(y));
}

static Val hypotenuse(Val a, Val b) {
  Val first = abs(a);
  Val second = abs(b);
  Val longer = max(first, second);
  Val ratio = min(first, second) / longer;
  Val scaled = longer * sqrt(1 + ratio * ratio);
  Val finite = where(longer == 0, 0, scaled);
  Val isUnbounded = isInfinite(a);
  return where(isUnbounded | isInfinite(b), Infinity, finite);
}

static Val logit(Val x, std::optional<double> eps) {
  if (eps && *eps >= 0) {
    Val capped = where(x > 1 - *eps, 1 - *eps, x);
    x = where(x < *eps, *eps, capped);
  }
  return log(x / (1 - x));
}

static OpSet::Entry &binary(OpSet &ops, StringRef schema, StringRef doc, Val (*formula)(Val, Val),
                            Domain domain = Domain::ToFloating) {
  return ops.composite(schema).doc(doc).body(formula).around(pointwise(domain)).out();
}

static void defineBinaryFunctions(OpSet &ops) {
  for (StringRef name : {"atan2", "arctan2"})
    binary(ops, gradus::format("aten::{0}(Tensor self, Tensor other) -> Tensor", name),
           "The angle of the point (`other`, `self`).", [](Val y, Val x) { return atan2(y, x); })
        .autocast(Autocast::Widest)
        .inPlace();

  ops.function("gradus::logaddexp(Tensor a, Tensor b) -> Tensor")
      .doc("`log(exp(a) + exp(b))`, without overflow.")
      .body(logAddExp)
      .grad(
          "a", +[](Val g, Val, Val a, Val b) { return g * sigmoid(a - b); })
      .grad("b", +[](Val g, Val, Val a, Val b) { return g * sigmoid(b - a); });
  binary(
      ops, "aten::logaddexp(Tensor self, Tensor other) -> Tensor", "`log(exp(self) + exp(other))`, without overflow.",
      [](Val a, Val b) { return callBroadcast("gradus::logaddexp", {a, b}); }, Domain::Floating);

  ops.function("gradus::xlogy(Tensor x, Tensor y) -> Tensor")
      .doc("`x * log(y)`, and 0 where `x` is 0.")
      .body(timesLog)
      .grad(
          "x",
          +[](Val g, Val, Val x, Val y) {
            Val isZero = x == 0;
            Val isFlat = isZero & (y <= 0);
            return where(isFlat, 0, timesLog(g, y));
          })
      .grad("y", +[](Val g, Val, Val x, Val y) { return g * x / y; });
  auto xlogy = [&](StringRef schema) -> OpSet::Entry & {
    return binary(ops, schema, "`self * log(other)`, and 0 where `self` is 0.",
                  [](Val x, Val y) { return callBroadcast("gradus::xlogy", {x, y}); });
  };
  xlogy("aten::xlogy.Tensor(Tensor self, Tensor other) -> Tensor")
      .overload("aten::xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor")
      .inPlace();
  xlogy("aten::xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor");

  ops.function("gradus::hypot(Tensor a, Tensor b) -> Tensor")
      .doc("`sqrt(a * a + b * b)`, without overflow.")
      .body(hypotenuse)
      .grad(
          "a", +[](Val g, Val y, Val a, Val) { return g * (a / y); })
      .grad("b", +[](Val g, Val y, Val, Val b) { return g * (b / y); });
  binary(
      ops, "aten::hypot(Tensor self, Tensor other) -> Tensor", "The length of the vector (`self`, `other`).",
      [](Val a, Val b) { return callBroadcast("gradus::hypot", {a, b}); }, Domain::Floating)
      .inPlace();

  binary(ops, "aten::copysign.Tensor(Tensor self, Tensor other) -> Tensor", "`self` with the sign of `other`.",
         [](Val x, Val source) { return withSignOf(source, abs(x)); })
      .overload("aten::copysign.Scalar(Tensor self, Scalar other) -> Tensor")
      .inPlace();
}

void defineMath(OpSet &ops) {
  defineExact(ops);
  defineExponentials(ops);
  defineTrigonometry(ops);
  defineBinaryFunctions(ops);
  for (StringRef name : {"logit", "special_logit"})
    ops.composite(gradus::format("aten::{0}(Tensor self, float? eps=None) -> Tensor", name))
        .doc("The inverse of `sigmoid`, of `self` clamped to [`eps`, 1 - `eps`].")
        .body(logit)
        .around(pointwise(Domain::ToFloating))
        .inPlace()
        .out();
}

} // namespace gradus
