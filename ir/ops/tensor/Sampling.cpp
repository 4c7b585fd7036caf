#include "ir/ops/Random.h"
#include "ir/ops/tensor/Formulas.h"

#include <cmath>

namespace gradus {
using namespace formulas;

using OptionalType = std::optional<DType>;

static OpSet::Entry &sampler(OpSet &ops, StringRef schema, StringRef doc) {
  return ops.composite(schema).doc(doc).random().differentiability(Differentiability::NotNeeded);
}

/// A factory, with and without a generator, which binds nothing. `formula` gets the leading arguments and `dtype`.
template <class Formula>
static void defineFactory(OpSet &ops, StringRef name, StringRef overload, StringRef leading, StringRef doc,
                          Formula formula) {
  bool isLike = name.ends_with("_like");
  std::string options = factoryOptions(name == "randint" || name == "randperm" ? "4" : "None");
  options += isLike ? ", MemoryFormat? memory_format=None" : "";
  OpSet::Entry &plain =
      sampler(ops, gradus::format("aten::{0}{1}({2}, *, {3}) -> Tensor", name, overload, leading, options), doc)
          .body(formula);
  if (!isLike)
    plain.out();
  sampler(ops,
          gradus::format("aten::{0}{1}generator({2}, *, Generator? generator, {3}) -> Tensor", name,
                         overload.empty() ? "." : overload.str() + "_", leading, options),
          doc)
      .body(+[](Arg) { return Arg(); })
      .around(
          [name = "aten::" + name.str()](Builder &builder, const Schema &schema, Arg::List args, const Rule<Arg> &) {
            auto generator = llvm::find_if(schema.arguments, [](const Parameter &p) { return p.name == "generator"; });
            args.erase(args.begin() + (generator - schema.arguments.begin()));
            return builder.apply(name, args);
          });
}

using Distribution = Val (*)(Builder &, const Dims &, DType);

template <Distribution Draw> static Val drawSized(Builder &builder, const Dims &sizes, OptionalType dtype) {
  return Draw(builder, nonNegative(builder, sizes), typeIn(Domain::Floating, dtype.value_or(DType::Float), builder));
}

template <Distribution Draw> static Val drawLike(Builder &builder, Val x, OptionalType dtype) {
  return drawSized<Draw>(builder, x.sizes(), dtype.value_or(x.dtype()));
}

/// Taking a remainder of 63 bits favours the low values by at most `(high - low) / 2^63`.
static Val integersBetween(Builder &builder, const Dim &low, const Dim &high, const Dims &sizes, OptionalType dtype) {
  Val span = (high - low).toVal(builder);
  span = ensure(span, span > 0, "the upper bound must be above the lower, but their difference is {}");
  return convert(randomLongs(builder, nonNegative(builder, sizes)) % span + low, dtype.value_or(DType::Long))
      .asNumber(false);
}

static Val permutation(Builder &builder, const Dim &count, OptionalType dtype) {
  return convert(argsort(randomLongs(builder, {nonNegative(builder, count, "`n`")}), 0), dtype.value_or(DType::Long));
}

static void defineRandomFactories(OpSet &ops) {
  defineFactory(ops, "rand", "", "SymInt[] size", "Uniform over [0, 1).", drawSized<randomUniform>);
  defineFactory(ops, "rand_like", "", "Tensor self", "Uniform over [0, 1).", drawLike<randomUniform>);
  defineFactory(ops, "randn", "", "SymInt[] size", "Standard normal.", drawSized<randomNormal>);
  defineFactory(ops, "randn_like", "", "Tensor self", "Standard normal.", drawLike<randomNormal>);
  StringRef below = "Integers, uniform over [0, `high`).";
  StringRef between = "Integers, uniform over [`low`, `high`).";
  defineFactory(
      ops, "randint", "", "SymInt high, SymInt[] size", below,
      +[](Builder &builder, const Dim &high, const Dims &sizes, OptionalType dtype) {
        return integersBetween(builder, 0, high, sizes, dtype);
      });
  defineFactory(ops, "randint", ".low", "SymInt low, SymInt high, SymInt[] size", between, integersBetween);
  defineFactory(
      ops, "randint_like", "", "Tensor self, SymInt high", below, +[](Val x, const Dim &high, OptionalType dtype) {
        return integersBetween(x.builder(), 0, high, x.sizes(), dtype.value_or(x.dtype()));
      });
  defineFactory(
      ops, "randint_like", ".low_dtype", "Tensor self, SymInt low, SymInt high", between,
      +[](Val x, const Dim &low, const Dim &high, OptionalType dtype) {
        return integersBetween(x.builder(), low, high, x.sizes(), dtype.value_or(x.dtype()));
      });
  defineFactory(ops, "randperm", "", "SymInt n", "The integers below `n`, in random order.", permutation);
}

static Val normalWith(const Dims &sizes, Val mean, Val deviation, DType dtype) {
  Builder &builder = mean.builder();
  DType wide = computeType(typeIn(Domain::Floating, dtype, builder));
  deviation = ensure(deviation, deviation >= 0, "the standard deviation must not be negative, but is {}");
  Val noise = randomNormal(builder, sizes, wide);
  noise = noise * convert(deviation, wide);
  return detach(convert(noise + convert(mean, wide), dtype));
}

static Val uniformLike(Val x, Val from, Val to) {
  DType wide = computeType(typeIn(Domain::Floating, x.dtype(), x.builder()));
  Val span = to - from;
  span = ensure(span, span >= 0, "`to` must not be below `from`, but their difference is {}");
  Val unit = randomUniform(x.builder(), x.sizes(), wide);
  Val drawn = convert(unit * span + from, x.dtype());
  // Rounding may reach the open end.
  return where(drawn == to, from, drawn);
}

/// Exponential with rate 1, and never 0.
static Val waitingTimes(Builder &builder, const Dims &sizes) {
  return -log1p(-max(randomUniform(builder, sizes, DType::Double), 0x1p-54));
}

static Val trials(Val x, Val probability) {
  Val isNatural = probability >= 0;
  probability = ensure(probability, isNatural & (probability <= 1), "a probability must be from 0 to 1, but is {}");
  Dims sizes = x.sizes();
  if (std::optional<Scalar> known = probability.splat(); known && probability.rank() == 0)
    return convert(randomMask(x.builder(), sizes, known->toDouble()), x.dtype());
  Val threshold = broadcastTo(widen(convertInto(Domain::ToFloating, probability)), sizes);
  return convert(randomUniform(x.builder(), sizes, threshold.dtype()) < threshold, x.dtype());
}

static Val drawCategories(Val given, int64_t count, bool replaces) {
  Builder &builder = given.builder();
  if (given.rank() != 1 && given.rank() != 2)
    fail(given, "the weights {0} must be a vector or a matrix", given);
  if (count <= 0)
    fail(given, "the number of samples must be positive, but is {0}", count);
  int64_t axis = given.rank() - 1;
  Val weights = convert(convertInto(Domain::Floating, given), DType::Double);
  Val isNatural = weights >= 0;
  weights = ensure(weights, isNatural & isFinite(weights), "a weight must be finite and not negative, but is {}");
  Val total = sum(weights, {axis});
  total = ensure(total, total > 0, "the weights must not add up to {}");
  if (!replaces) {
    // Each category waits an exponential time at its own rate, and the first to arrive are drawn.
    Val speeds = weights / waitingTimes(builder, weights.sizes());
    return *builder.apply("aten::topk", {speeds, count, axis}).list()->back().val();
  }
  Val ends = scan(weights, axis, Combine::Add);
  Val unit = randomUniform(builder, sizesWith(weights, axis, count), DType::Double);
  return searchSorted(ends, unit * reduce(ends, {axis}, Combine::Max), true);
}

static void defineDistributions(OpSet &ops) {
  auto schema = [](StringRef head) {
    return gradus::format("aten::{0}, *, Generator? generator=None) -> Tensor", head);
  };
  sampler(ops, schema("normal.Tensor_float(Tensor mean, float std=1."), "Normal, with these means and deviations.")
      .overload(schema("normal.float_Tensor(float mean, Tensor std"))
      .overload(schema("normal.Tensor_Tensor(Tensor mean, Tensor std"))
      .body(+[](Val mean, Val deviation) {
        return normalWith(broadcastSizes({mean, deviation}), mean, deviation, resultType({mean, deviation}));
      })
      .out();
  sampler(
      ops,
      gradus::format(
          "aten::normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, {0}) -> Tensor",
          factoryOptions()),
      "Normal, with this mean and deviation.")
      .body(+[](Val mean, Val deviation, const Dims &sizes, Ignored, OptionalType dtype) {
        return normalWith(nonNegative(mean.builder(), sizes), mean, deviation, dtype.value_or(DType::Float));
      })
      .out();
  sampler(ops,
          "aten::normal_(Tensor(a!) self, float mean=0., float std=1., *, Generator? generator=None) -> Tensor(a!)",
          "Fills `self` from a normal distribution.")
      .body(+[](Val x, Val mean, Val deviation) {
        Val drawn = normalWith(x.sizes(), mean, deviation, x.dtype());
        x.builder().effects.assign(x, drawn);
        return drawn;
      });
  sampler(ops, schema("uniform(Tensor self, float from=0., float to=1."), "Uniform over [`from`, `to`), like `self`.")
      .body(uniformLike)
      .inPlace();
  sampler(ops, schema("exponential(Tensor self, float lambd=1."), "Exponential with the rate `lambd`, like `self`.")
      .body(+[](Builder &builder, Val x, Val rate) {
        rate = ensure(rate, rate > 0, "the rate must be positive, but is {}");
        return convert(waitingTimes(builder, x.sizes()) / rate, typeIn(Domain::Floating, x.dtype(), builder));
      })
      .inPlace();
  sampler(ops, schema("random.from(Tensor self, int from, int to"),
          "Integers, uniform over [`from`, `to`), like `self`.")
      .body(+[](Val x, const Dim &low, const Dim &high) {
        return integersBetween(x.builder(), low, high, x.sizes(), x.dtype());
      })
      .inPlace();
  sampler(ops, schema("random.to(Tensor self, int to"), "Integers, uniform over [0, `to`), like `self`.")
      .body(+[](Val x, const Dim &high) { return integersBetween(x.builder(), 0, high, x.sizes(), x.dtype()); })
      .inPlace();
  sampler(ops, schema("bernoulli(Tensor self"), "1 with each element's probability, else 0.")
      .body(+[](Val x) { return trials(x, convertInto(Domain::Floating, x)); })
      .out();
  sampler(ops, schema("bernoulli.p(Tensor self, float p=0.5"), "1 with the probability `p`, else 0, like `self`.")
      .overload(schema("bernoulli.Tensor(Tensor self, Tensor p"))
      .body(trials)
      .inPlace();
  sampler(ops, schema("multinomial(Tensor self, SymInt num_samples, bool replacement=False"),
          "Indices along the last axis, drawn in proportion to the weights there.")
      .body(drawCategories)
      .out();
}

/// One decision for each channel of each sample.
static Dims channelSizes(Val x) {
  requireRankAtLeast(x, 2);
  Dims sizes(x.rank(), Dim(1));
  sizes[0] = x.size(0);
  sizes[1] = x.size(1);
  return sizes;
}

/// Sets dropped elements to the value at which SELU saturates, then restores a mean of 0 and a variance of 1.
static Val alphaDropout(Val x, double rate, const Dims &maskSizes) {
  constexpr double Saturation = 1.7580993408473766;
  if (rate == 1)
    return dropout(x, rate);
  double scale = 1 / std::sqrt((Saturation * Saturation * rate + 1) * (1 - rate));
  Val wide = widen(convertInto(Domain::Floating, x));
  Val kept = where(randomMask(x.builder(), maskSizes, 1 - rate), wide, -Saturation);
  return convert((kept + Saturation * rate) * scale, x.dtype());
}

static void defineDropout(OpSet &ops, StringRef name, StringRef doc, Val (*drop)(Val, double, const Dims &)) {
  ops.composite(gradus::format("aten::{0}(Tensor(a) input, float p, bool train) -> Tensor(a)", name))
      .doc(doc)
      .random()
      .aliasing(Aliasing::IfBodyIsIdentity)
      .body([drop, isByChannel = name.starts_with("feature")](Val x, double rate, bool training) {
        requireDropoutRate(x.builder(), rate);
        if (!training || rate == 0 || x.numel() == 0)
          return x;
        return drop(x, rate, isByChannel ? channelSizes(x) : x.sizes());
      })
      .inPlace();
}

void defineSampling(OpSet &ops) {
  defineRandomFactories(ops);
  defineDistributions(ops);
  defineDropout(ops, "dropout", "In training, zeroes elements with the probability `p` and scales the others up.",
                dropout);
  defineDropout(ops, "feature_dropout", "As `dropout`, with whole channels.", dropout);
  defineDropout(ops, "alpha_dropout", "Dropout that keeps the mean and variance of SELU's results.", alphaDropout);
  defineDropout(ops, "feature_alpha_dropout", "As `alpha_dropout`, with whole channels.", alphaDropout);
}

} // namespace gradus
