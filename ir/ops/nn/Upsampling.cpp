#include "ir/ops/nn/Cubic.h"
#include "ir/ops/nn/Resample.h"

#include <cmath>

namespace gradus {
namespace {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic, SmoothedLinear, SmoothedCubic };

/// How one axis is resized.
struct Resizing {
  int64_t from;
  int64_t to;
  std::optional<double> factor;
  bool alignCorners;

  /// Source elements for each element of the result.
  double step() const {
    if (alignCorners)
      return to > 1 ? static_cast<double>(from - 1) / static_cast<double>(to - 1) : 0;
    return factor.value_or(0) > 0 ? 1 / *factor : static_cast<double>(from) / static_cast<double>(to);
  }
  /// Where an element of the result lies among the source's.
  double position(int64_t index) const { return alignCorners ? step() * index : step() * (index + 0.5) - 0.5; }
  /// A factor near 0 makes the step infinite, and a position NaN.
  int64_t clamp(double index) const { return index > 0 ? static_cast<int64_t>(std::min<double>(index, from - 1)) : 0; }

  Taps nearest(int64_t index, double offset) const {
    // PyTorch rounds this product to single precision, which decides the cases that fall on a boundary.
    return {{clamp(static_cast<float>(static_cast<float>(step()) * (index + offset))), 1}};
  }

  Taps linear(int64_t index) const {
    double at = std::max(position(index), 0.0);
    int64_t left = clamp(at);
    double share = std::min(at - left, 1.0);
    if (left == from - 1)
      return {{left, 1}};
    return {{left, 1 - share}, {left + 1, share}};
  }

  Taps cubic(int64_t index) const {
    double at = position(index), left = std::floor(at);
    Taps taps;
    for (int tap : {-1, 0, 1, 2})
      taps.push_back({clamp(left + tap), cubicWeight(at - left, tap)});
    return taps;
  }

  /// A filter that is as wide as the elements of the result, so that shrinking does not alias.
  Taps smoothed(int64_t index, bool isCubic) const {
    double centre = step() * (index + 0.5), width = std::max(step(), 1.0), radius = isCubic ? 2 * width : width;
    Taps taps;
    double total = 0;
    for (int64_t source = clamp(centre - radius + 0.5); source <= clamp(centre + radius - 0.5); ++source) {
      double distance = std::abs(source + 0.5 - centre) / width;
      double weight = !isCubic       ? std::max(1 - distance, 0.0)
                      : distance < 1 ? cubicNear(distance, -0.5)
                      : distance < 2 ? cubicFar(distance, -0.5)
                                     : 0;
      taps.push_back({source, weight});
      total += weight;
    }
    for (Tap &tap : taps)
      tap.weight /= total != 0 ? total : 1;
    return taps;
  }

  Taps taps(Filter filter, int64_t index) const {
    switch (filter) {
    case Filter::Nearest: return nearest(index, 0);
    case Filter::NearestExact: return nearest(index, 0.5);
    case Filter::Linear: return linear(index);
    case Filter::Cubic: return cubic(index);
    default: return smoothed(index, filter == Filter::SmoothedCubic);
    }
  }
};

bool isNearest(Filter filter) { return filter == Filter::Nearest || filter == Filter::NearestExact; }

Val resizeAxis(Val x, int64_t axis, Filter filter, const Resizing &resizing) {
  if (resizing.from == resizing.to && !isNearest(filter) && filter != Filter::Cubic)
    return x;
  int64_t repeats = resizing.to / resizing.from;
  if (isNearest(filter) && resizing.to % resizing.from == 0 && resizing.factor.value_or(repeats) == repeats)
    return repeatEach(x, axis, repeats);
  if (filter == Filter::SmoothedLinear || filter == Filter::SmoothedCubic)
    requireWeightForEachSource(x, axis, resizing.to);
  return resample(x, axis, resizing.to, [&](int64_t index) { return resizing.taps(filter, index); });
}

Val resize(Val x, Filter filter, const Ints &sizes, ArrayRef<std::optional<double>> factors, bool alignCorners) {
  if (sizes.size() != factors.size())
    fail(x, "the output size is {0}, but there are {1} spatial axes", toString(sizes), factors.size());
  requireRank(x, sizes.size() + 2);
  if (!isNearest(filter))
    requireFloating(x);
  // PyTorch's kernel for small images disregards a factor that leaves a size as it is, or doubles it.
  constexpr int64_t MaxSmallSides = 128;
  bool isSmallImage =
      filter == Filter::Nearest && sizes.size() == 2 && sizes[0] <= MaxSmallSides - std::max<int64_t>(sizes[1], 0);
  Val y = widen(x);
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    Resizing resizing{x.extent(axis), sizes[axis - 2], factors[axis - 2], alignCorners};
    if (resizing.from <= 0 || resizing.to <= 0 || x.size(1) == 0)
      fail(x, "{0} has the sizes {1} and is resized to {2}, but only its batch may be empty", x, toString(x.sizes()),
           toString(sizes));
    if (isSmallImage && resizing.to % resizing.from == 0 && resizing.to / resizing.from <= 2)
      resizing.factor.reset();
    y = resizeAxis(y, axis, filter, resizing);
  }
  return convert(y, x.dtype());
}

Val resizeByEither(Val x, Filter filter, int64_t spatial, const std::optional<Ints> &sizes,
                   const std::optional<std::vector<double>> &factors, bool alignCorners) {
  if (sizes.has_value() == factors.has_value())
    fail(x, "exactly one of output_size and scale_factors is needed");
  if (sizes)
    return resize(x, filter, *sizes, std::vector<std::optional<double>>(spatial), alignCorners);
  requireRank(x, spatial + 2);
  if (factors->size() != spatial)
    fail(x, "there are {0} scale factors for {1} spatial axes", factors->size(), spatial);
  Ints scaled;
  for (auto [axis, factor] : llvm::enumerate(*factors))
    scaled.push_back(Scalar(x.extent(2 + axis) * factor).toInt());
  return resize(x, filter, scaled, std::vector<std::optional<double>>(factors->begin(), factors->end()), alignCorners);
}

/// Takes the arguments of either overload of an operator.
Val upsample(Builder &builder, ArrayRef<Arg> args, Filter filter, int64_t spatial, bool takesLists) {
  using detail::readArg;
  auto x = readArg<Val>(builder, args, 0);
  auto sizes = readArg<std::optional<Ints>>(builder, args, 1);
  bool alignCorners = !isNearest(filter) && readArg<bool>(builder, args, 2);
  size_t firstFactor = isNearest(filter) ? 2 : 3;
  if (takesLists)
    return resizeByEither(x, filter, spatial, sizes,
                          readArg<std::optional<std::vector<double>>>(builder, args, firstFactor), alignCorners);
  std::vector<std::optional<double>> factors;
  for (int64_t axis : range(spatial))
    factors.push_back(readArg<std::optional<double>>(builder, args, firstFactor + axis));
  return resize(x, filter, *sizes, factors, alignCorners);
}

void defineFilter(OpSet &ops, StringRef name, int64_t spatial, Filter filter, StringRef doc) {
  StringRef align = isNearest(filter) ? "" : "bool align_corners, ";
  StringRef scales[] = {"float? scales=None", "float? scales_h=None, float? scales_w=None",
                        "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  ops
      .composite(gradus::format(
          "aten::{0}.vec(Tensor input, SymInt[]? output_size, {1}float[]? scale_factors) -> Tensor", name, align))
      .overload(gradus::format("aten::{0}(Tensor self, SymInt[{1}] output_size, {2}{3}) -> Tensor", name, spatial,
                               align, scales[spatial - 1]))
      .doc(doc)
      .autocast(Autocast::Fp32)
      .around([=](Builder &builder, const Schema &schema, const Arg::List &args, const Rule<Arg> &) {
        return upsample(builder, args, filter, spatial, schema.overload == "vec");
      })
      .out();
}

} // namespace

void defineUpsampling(OpSet &ops) {
  StringRef linearNames[] = {"upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"};
  for (int64_t spatial : {1, 2, 3}) {
    defineFilter(ops, gradus::format("upsample_nearest{0}d", spatial), spatial, Filter::Nearest,
                 "Resizes by taking the element in which each new one starts.");
    defineFilter(ops, gradus::format("_upsample_nearest_exact{0}d", spatial), spatial, Filter::NearestExact,
                 "Resizes by taking the element in which each new one has its centre.");
    defineFilter(ops, linearNames[spatial - 1], spatial, Filter::Linear, "Resizes by linear interpolation.");
  }
  defineFilter(ops, "upsample_bicubic2d", 2, Filter::Cubic, "Resizes by cubic convolution.");
  defineFilter(ops, "_upsample_bilinear2d_aa", 2, Filter::SmoothedLinear, "Resizes linearly, with antialiasing.");
  defineFilter(ops, "_upsample_bicubic2d_aa", 2, Filter::SmoothedCubic, "Resizes cubically, with antialiasing.");
}

} // namespace gradus
