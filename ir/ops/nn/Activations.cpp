#include "ir/ops/Random.h"
#include "ir/ops/nn/Layers.h"

#include <numbers>

namespace gradus {

Val softplus(Val x) { return x.builder().call("gradus::softplus", {x}); }

static constexpr double SqrtHalf = std::numbers::sqrt2 / 2;
/// The standard normal density at 0.
static constexpr double NormalPeak = std::numbers::inv_sqrtpi * SqrtHalf;
static constexpr double GeluCubic = 0.044715;

/// The standard normal distribution function, or its approximation: `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`.
static Val normalCdf(Val x, bool approximate) {
  if (approximate)
    return sigmoid(x * (x * x * (4 * NormalPeak * GeluCubic) + 4 * NormalPeak));
  return erf(x * SqrtHalf) * 0.5 + 0.5;
}

static Val geluSlope(Val x, bool approximate) {
  Val cdf = normalCdf(x, approximate), square = x * x;
  if (!approximate)
    return cdf + x * (exp(square * -0.5) * NormalPeak);
  Val spread = cdf * (1 - cdf) * x;
  return cdf + spread * (square * (12 * NormalPeak * GeluCubic) + 4 * NormalPeak);
}

static Val elu(Val x, double alpha, double scale, double inputScale) {
  // The branch that is not taken sees 0, so that its overflow cannot reach the gradient.
  Val isNegative = x <= 0;
  Val negative = expm1(where(isNegative, x, 0) * inputScale) * (alpha * scale);
  return where(isNegative, negative, x * scale);
}

static Val leaky(Val x, Operand slope) {
  Val isPositive = x > 0;
  return where(isPositive, x, x * slope);
}

static Val hardSigmoid(Val x) { return clampOpen(x * (1.0 / 6) + 0.5, 0, 1); }

static Val prelu(Val x, Val weight) {
  requireFloating(x);
  requireSameType(x, weight);
  requireRank(weight, 0, 1);
  Dim channels = x.rank() > 1 ? x.size(1) : Dim(1);
  if (weight.numel() != 1 && differ(weight.numel(), channels))
    fail(x, "{0} has {1} channels, but {2} has {3} slopes", x, channels, weight, weight.numel());
  Val slope = weight.numel() == 1 || x.rank() < 2 ? reshape(weight, {}) : alongAxis(weight, 1, x.rank());
  return leaky(x, slope);
}

static Val glu(Val x, Axis axis) {
  requireRank(x, 1, MaxRank);
  int64_t half = divideAxis(x, axis, 2);
  Val value = slice(x, axis, 0, half);
  return value * sigmoid(slice(x, axis, half, half));
}

static void defineFunctions(OpSet &ops) {
  ops.function("gradus::hardsigmoid(Tensor x) -> Tensor")
      .doc("`x / 6 + 1 / 2`, clamped to [0, 1].")
      .body(hardSigmoid)
      .grad("x", [](Val g, Val, Val x) {
        // PyTorch's slope has single precision in every type.
        Val sloped = g * (1.0F / 6.0F);
        return where(abs(x) < 3, sloped, 0);
      });
  ops.function("gradus::hardswish(Tensor x) -> Tensor")
      .doc("`x * hardsigmoid(x)`.")
      .body([](Val x) { return x * hardSigmoid(x); })
      .grad("x", [](Val g, Val, Val x) {
        Val curved = g * (x * (1.0 / 3) + 0.5), rising = where(x < 3, curved, g);
        return where(x <= -3, 0, rising);
      });
  ops.function("gradus::gelu(Tensor x, *, bool approximate) -> Tensor")
      .doc("`x` times the standard normal distribution function of `x`, exact or approximated with tanh.")
      .body([](Val x, bool approximate) { return x * normalCdf(x, approximate); })
      .grad("x", [](Val g, Val, Val x, bool approximate) { return g * geluSlope(x, approximate); });
  ops.function("gradus::silu(Tensor x) -> Tensor")
      .doc("`x * sigmoid(x)`.")
      .body([](Val x) { return x * sigmoid(x); })
      .grad("x", [](Val g, Val, Val x) {
        Val gate = sigmoid(x);
        return g * (gate * (x * (1 - gate) + 1));
      });
  ops.function("gradus::softplus(Tensor x) -> Tensor")
      .doc("`log(1 + exp(x))`, without overflow.")
      .body([](Val x) {
        Val tail = log1p(exp(-abs(x)));
        return max(x, 0) + tail;
      })
      .grad("x", [](Val g, Val, Val x) { return g * sigmoid(x); });
}

void defineActivations(OpSet &ops) {
  defineFunctions(ops);
  auto activation = [&](StringRef schema, StringRef doc, auto formula) -> OpSet::Entry & {
    return ops.composite(schema).doc(doc).body(formula).around(pointwise(Domain::Floating));
  };
  activation("aten::gelu(Tensor self, *, str approximate='none') -> Tensor",
             "`self` times the standard normal distribution function, exact (`none`) or approximated (`tanh`).",
             [](Val x, StringRef approximate) {
               if (approximate != "none" && approximate != "tanh")
                 fail(x, "the approximation is '{0}', but must be 'none' or 'tanh'", approximate);
               return x.builder().call("gradus::gelu", {x, approximate == "tanh"});
             })
      .inPlace()
      .out();
  activation("aten::silu(Tensor self) -> Tensor", "`self * sigmoid(self)`.",
             [](Val x) { return x.builder().call("gradus::silu", {x}); })
      .inPlace()
      .out();
  activation("aten::mish(Tensor self) -> Tensor", "`self * tanh(softplus(self))`.",
             [](Val x) { return x * tanh(softplus(x)); })
      .inPlace()
      .out();
  activation("aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor",
             "`log(1 + exp(beta * self)) / beta`, or `self` where `beta * self` is above `threshold`.",
             [](Val x, double beta, double threshold) {
               Val scaled = x * beta, smooth = softplus(scaled) * (1 / beta);
               return where(scaled > threshold, x, smooth);
             })
      .autocast(Autocast::Fp32)
      .out();
  activation("aten::log_sigmoid(Tensor self) -> Tensor", "`log(sigmoid(self))`, without underflow.", [](Val x) {
    return -softplus(-x);
  }).out();
  activation("aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
             "`scale` times `self` where that is positive, else times `alpha * expm1(input_scale * self)`.", elu)
      .inPlace()
      .out();
  activation("aten::selu(Tensor self) -> Tensor", "`elu` with the constants that preserve mean and variance.",
             [](Val x) { return elu(x, 1.6732632423543772848, 1.0507009873554804934, 1); })
      .inPlace();
  activation("aten::celu(Tensor self, Scalar alpha=1.0) -> Tensor",
             "`self` where that is positive, else `alpha * expm1(self / alpha)`.",
             [](Val x, double alpha) {
               if (alpha == 0)
                 fail(x, "alpha must not be 0");
               return elu(x, alpha, 1, 1 / alpha);
             })
      .inPlace();
  activation("aten::leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor",
             "`self` where that is positive, else `negative_slope * self`.",
             [](Val x, Val slope) { return leaky(x, slope); })
      .inPlace()
      .out();
  activation("aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, "
             "Generator? generator=None) -> Tensor",
             "`leaky_relu` with slopes drawn from [`lower`, `upper`) in training, else with their mean.",
             [](Val x, double lower, double upper, bool training) {
               if (lower > upper)
                 fail(x, "the lower bound {0} is above the upper bound {1}", Scalar(lower), Scalar(upper));
               if (!training)
                 return leaky(x, (lower + upper) / 2);
               return leaky(x, randomUniform(x.builder(), x.sizes(), x.dtype()) * (upper - lower) + lower);
             })
      .random()
      .inPlace();
  activation("aten::hardsigmoid(Tensor self) -> Tensor", "`self / 6 + 1 / 2`, clamped to [0, 1].",
             [](Val x) { return x.builder().call("gradus::hardsigmoid", {x}); })
      .inPlace()
      .out();
  activation("aten::hardswish(Tensor self) -> Tensor", "`self * hardsigmoid(self)`.",
             [](Val x) { return x.builder().call("gradus::hardswish", {x}); })
      .inPlace()
      .out();
  activation("aten::hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor", "0 within `lambd` of 0, else `self`.",
             [](Val x, double width) { return where(abs(x) <= width, 0, x); })
      .out();
  activation("aten::softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", "`self`, moved toward 0 by up to `lambd`.",
             [](Val x, double width) {
               if (width < 0)
                 fail(x, "lambd is {0}, but must not be negative", Scalar(width));
               Val isSmall = abs(x) <= width;
               return where(isSmall, 0, x - detach(clampOpen(x, -width, width)));
             })
      .out();
  activation("aten::glu(Tensor self, int dim=-1) -> Tensor",
             "The first half along `dim`, times the sigmoid of the second.", glu)
      .out();

  ops.composite("aten::prelu(Tensor self, Tensor weight) -> Tensor")
      .doc("`leaky_relu` with a learned slope, one in all or one for each channel.")
      .autocast(Autocast::Lower)
      .body(prelu);
  ops.composite("aten::hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor")
      .doc("Clamps to [`min_val`, `max_val`]; no gradient passes at the bounds.")
      .inPlace()
      .out()
      .body([](Val x, Scalar low, Scalar high) { return clampOpen(x, low.to(x.dtype()), high.to(x.dtype())); })
      .around(pointwise(Domain::Numeric));
  ops.composite("aten::relu6(Tensor self) -> Tensor")
      .doc("Clamps to [0, 6].")
      .inPlace()
      .body([](Val x) { return clampOpen(x, 0, 6); })
      .around(exactPointwise(Domain::Numeric));
  ops.composite("aten::threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor")
      .doc("`value` where `self` is at most `threshold`, else `self`.")
      .inPlace()
      .out()
      .body([](Val x, Scalar limit, Scalar value) { return where(x <= limit.to(x.dtype()), value.to(x.dtype()), x); })
      .around(pointwise(Domain::Numeric));
}

} // namespace gradus
