#include "ir/ops/SizeChecks.h"
#include "ir/ops/nn/Layers.h"

#include <limits>

namespace gradus {
namespace {

/// The statistics of `x` over some axes, by two passes. Wherever they are built again, equal nodes are merged later.
struct Moments {
  Val mean;
  Val deviation;
  Val variance;

  /// `isGrouped`: the first of `axes` numbers the channels of a group.
  Moments(Val x, ArrayRef<int64_t> axes, bool centre, bool isGrouped = false) : deviation(x) {
    // Both passes go over one image while it is in the cache, and the results are pooled over the batch or the group.
    constexpr int64_t MinPixels = 32;
    if (centre && axes.size() > 1 && (axes[0] == 0 || isGrouped) && x.type().isStatic() && x.extent(axes[0]) > 1 &&
        product(sizesOf(x, axes.drop_front())).constant() >= MinPixels) {
      Moments own(x, axes.drop_front(), true);
      auto pool = [&](Val each) {
        Val pooled = meanOver(each, {axes[0]});
        // With a copy for each channel, the kernels need not cut their lanes into groups.
        return isGrouped ? x.builder().call("gradus::copy", {broadcastTo(pooled, each.sizes())}) : pooled;
      };
      mean = pool(own.mean);
      Val offset = own.mean - mean;
      variance = pool(own.variance + offset * offset);
      deviation = x - mean;
      return;
    }
    if (centre) {
      mean = meanOver(x, axes);
      deviation = x - mean;
    }
    variance = meanOver(deviation * deviation, axes);
  }
};

Val inverseSpread(Val variance, double eps) { return 1 / sqrt(variance + eps); }

/// Those of `axes` along which both parameters are constant.
Ints sharedAxes(Val weight, Val bias, Ints axes) {
  llvm::erase_if(axes, [&](int64_t axis) { return weight.size(axis) != 1 || bias.size(axis) != 1; });
  return axes;
}

/// Whether, as in a group norm, the weight varies along the first of `axes` and along no other.
bool isGrouped(Val weight, Val bias, const Ints &axes) {
  return !axes.empty() && ArrayRef(sharedAxes(weight, bias, axes)) == ArrayRef(axes).drop_front();
}

/// `x * factor * weight`, with the two factors multiplied first if that is less work.
Val scale(Val x, Val factor, Val weight, bool factorsAreSmall) {
  return factorsAreSmall ? x * (factor * weight) : x * factor * weight;
}

Val normalize(Val x, Val weight, Val bias, Axes axes, double eps, bool centre) {
  for (Val parameter : {weight, bias}) {
    requireRank(parameter, x.rank());
    requireSameType(x, parameter);
    for (int64_t axis : range(x.rank()))
      if (parameter.size(axis) != 1)
        requireEqualAxes(x, axis, parameter, axis);
  }
  Moments moments(x, axes, centre, isGrouped(weight, bias, axes));
  Val factor = inverseSpread(moments.variance, eps);
  Val y = scale(moments.deviation, factor, weight, !sharedAxes(weight, bias, axes).empty());
  return bias.splat() == Scalar(0.0) ? y : y + bias;
}

Vals normalizeGradients(Vals gs, Ignored, Val x, Val weight, Val bias, Ints axes, double eps, bool centre) {
  Val g = gs[0];
  Moments moments(x, axes, centre, isGrouped(weight, bias, axes));
  Val factor = inverseSpread(moments.variance, eps);
  // Two sums over the shared axes serve all three gradients; for batch norm nothing large is left after them.
  Ints shared = sharedAxes(weight, bias, axes), others = axes;
  llvm::erase_if(others, [&](int64_t axis) { return llvm::is_contained(shared, axis); });
  Val plain = sum(g, shared);
  Val aligned = shared.empty() ? g * (moments.deviation * factor) : sum(g * moments.deviation, shared) * factor;

  Val share = factor / product(sizesOf(x, axes));
  Val slope = sum(aligned * weight, others) * share * factor;
  Val gradient = scale(g, weight, factor, !shared.empty());
  gradient = gradient - moments.deviation * slope;
  if (centre)
    gradient = gradient - sum(plain * weight, others) * share;
  return {gradient, sumTo(aligned, weight.sizes()), sumTo(plain, bias.sizes())};
}

/// A weight, a bias or a running statistic of `x`, in its compute type and laid out as `sizes`.
Val parameterOf(Val x, OptionalVal parameter, const Dims &sizes, double absent) {
  DType dtype = computeType(x.dtype());
  if (!parameter)
    return full(x.builder(), Dims(sizes.size(), 1), absent, dtype);
  if (computeType(parameter->dtype()) != dtype)
    requireSameType(x, *parameter);
  return reshape(widen(*parameter), sizes);
}

Val normalizeOver(Val x, ArrayRef<int64_t> axes, OptionalVal weight, OptionalVal bias, const Dims &parameterSizes,
                  double eps, bool centre = true) {
  Val y = x.builder().call("gradus::normalize", {widen(x), parameterOf(x, weight, parameterSizes, 1),
                                                 parameterOf(x, bias, parameterSizes, 0), axes, eps, centre});
  return convert(y, x.dtype());
}

void requireChannels(Val x, ArrayRef<OptionalVal> parameters) {
  requireRank(x, 2, MaxRank);
  for (const OptionalVal &parameter : parameters) {
    if (!parameter)
      continue;
    requireRank(*parameter, 1);
    if (mismatched(parameter->size(0), x.size(1)))
      fail(x, "{0} has {1} channels, but {2} has {3} elements", x, x.size(1), *parameter, parameter->size(0));
  }
}

/// Moves a running statistic toward the mean of `observed` over the batch, where the outcome is finite.
void track(OptionalVal running, Val observed, Val momentum) {
  if (!running)
    return;
  Val pull = reshape(meanOver(observed, {0}), running->sizes()) * momentum;
  Val next = convert(widen(*running) * (1 - momentum) + pull, running->dtype());
  running->builder().effects.assign(*running, detach(where(isFinite(next), next, *running)));
}

template <bool AcrossBatch>
Val channelNorm(Val x, OptionalVal weight, OptionalVal bias, OptionalVal runningMean, OptionalVal runningVariance,
                bool training, Val momentum, double eps) {
  requireFloating(x);
  if (x.numel() == 0)
    return x;
  requireChannels(x, {weight, bias, runningMean, runningVariance});
  Dims sizes(x.rank(), 1);
  sizes[1] = x.size(1);

  if (!training) {
    if (!runningMean || !runningVariance)
      fail(x, "running_mean and running_var are needed when the statistics of {0} are not used", x);
    Val mean = detach(parameterOf(x, runningMean, sizes, 0));
    Val factor = inverseSpread(detach(parameterOf(x, runningVariance, sizes, 1)), eps);
    factor = factor * parameterOf(x, weight, sizes, 1);
    Val y = (widen(x) - mean) * factor;
    return convert(bias ? y + parameterOf(x, bias, sizes, 0) : y, x.dtype());
  }

  Ints axes = axesBetween(2, x.rank());
  if (AcrossBatch)
    axes.insert(axes.begin(), 0);
  Val y = normalizeOver(x, axes, weight, bias, sizes, eps);
  if (runningMean || runningVariance) {
    Moments moments(widen(x), axes, true);
    Val count = convert(product(sizesOf(x, axes)).toVal(x.builder()), DType::Double).asNumber();
    track(runningMean, moments.mean, momentum);
    track(runningVariance, moments.variance * (count / (count - 1)), momentum);
  }
  return y;
}

Val trailingNorm(Val x, const Dims &shape, OptionalVal weight, OptionalVal bias, double eps, bool centre) {
  requireFloating(x);
  int64_t first = x.rank() - static_cast<int64_t>(shape.size());
  Ints axes = axesBetween(first, x.rank());
  if (shape.empty() || first < 0 ||
      llvm::any_of(axes, [&](int64_t at) { return mismatched(x.size(at), shape[at - first]); }))
    fail(x, "{0} has sizes {1}, which do not end in the normalized shape {2}", x, toString(x.sizes()), toString(shape));
  for (const OptionalVal &parameter : {weight, bias})
    if (parameter)
      requireSizes(*parameter, shape);
  Dims sizes(first, 1);
  sizes.append(shape);
  return normalizeOver(x, axes, weight, bias, sizes, eps, centre);
}

Val rmsNorm(Val x, Dims shape, OptionalVal weight, std::optional<double> eps) {
  double least =
      x.dtype() == DType::Double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return trailingNorm(x, shape, weight, {}, eps.value_or(least), false);
}

Val groupNorm(Val x, int64_t groups, OptionalVal weight, OptionalVal bias, double eps) {
  requireFloating(x);
  requireChannels(x, {weight, bias});
  int64_t members = divideAxis(x, 1, groups);
  if (members == 0)
    fail(x, "{0} has no channels", x);
  Val grouped = splitAxis(x, 1, {groups, members});
  Dims sizes(grouped.rank(), 1);
  sizes[1] = groups;
  sizes[2] = members;
  // The weight's sizes are what shows the groups.
  weight = weight ? weight : full(x.builder(), {x.size(1)}, 1, x.dtype());
  return mergeAxes(normalizeOver(grouped, axesBetween(2, grouped.rank()), weight, bias, sizes, eps), 1, 3);
}

/// As in PyTorch, an `axis` of -1 spares none.
Val normExcept(Val x, int64_t power, int64_t axis) {
  Ints axes = range(x.rank());
  if (axis != -1)
    llvm::erase(axes, x.axis(axis));
  return axes.empty() ? abs(x) : x.builder().call("aten::linalg_vector_norm", {x, power, axes, axis != -1});
}

} // namespace

void defineNorms(OpSet &ops) {
  ops.function(
         "gradus::normalize(Tensor x, Tensor weight, Tensor bias, *, int[] axes, float eps, bool centre) -> Tensor")
      .doc("Scales `x` to a mean square of 1 over `axes`, after removing the mean if `centre`; then weight and bias.")
      .body(normalize)
      .grads(normalizeGradients);

  // Batch and instance norm keep a 16-bit input's type, as under torch.autocast; their statistics are Float anyway.
  ops.composite("aten::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!)? running_mean, "
                "Tensor(b!)? running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor")
      .doc("Normalizes each channel over the batch. In training it updates the running statistics, where finite.")
      .body(channelNorm<true>);
  ops.composite(
         "aten::instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!)? running_mean, "
         "Tensor(b!)? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor")
      .doc("Normalizes each channel of each sample, and keeps running statistics as `batch_norm` does.")
      .body(channelNorm<false>);
  ops.composite("aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
                "float eps=1e-05, bool cudnn_enable=True) -> Tensor")
      .doc("Normalizes over the last axes.")
      .autocast(Autocast::Norm)
      .body([](Val x, Dims shape, OptionalVal weight, OptionalVal bias, double eps) {
        return trailingNorm(x, shape, weight, bias, eps, true);
      });
  ops.composite(
         "aten::rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor")
      .doc("Divides by the root mean square over the last axes.")
      .autocast(Autocast::Norm)
      .body(rmsNorm);
  ops.composite("aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
                "float eps=1e-05, bool cudnn_enabled=True) -> Tensor")
      .doc("Normalizes each group of channels of each sample.")
      .autocast(Autocast::Norm)
      .body(groupNorm);
  ops.composite("aten::norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor")
      .doc("The norm over every axis but `dim`, or over all if `dim` is -1.")
      .autocast(Autocast::Fp32)
      .body(normExcept);
  ops.composite("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor")
      .doc("`v` with each slice along `dim` scaled to the length that `g` gives.")
      .body(
          [](Val direction, Val length, int64_t axis) { return direction * (length / normExcept(direction, 2, axis)); })
      .around(pointwise(Domain::Floating));
}

} // namespace gradus
