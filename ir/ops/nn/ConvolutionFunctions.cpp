#include "ir/ops/SizeChecks.h"
#include "ir/ops/nn/Sliding.h"

#include "llvm/Support/MathExtras.h"

#include <numeric>

// All three functions work on tensors of the form [batch, group, output channel, input channel, *positions, *taps],
// where an operand has size 1 along the axes that it lacks.

namespace gradus {
namespace {

constexpr int64_t OutputChannels = 2, InputChannels = 3, FirstPosition = 4;

Dims joined(Dims sizes, ArrayRef<int64_t> middle, ArrayRef<int64_t> last = {}) {
  sizes.append(middle.begin(), middle.end());
  sizes.append(last.begin(), last.end());
  return sizes;
}

Ints spatialSizes(Val x) {
  requireRank(x, 3, 5);
  return lastExtents(x, x.rank() - 2);
}

/// `y` must have a position for each window in an input of `sizes`. That may end in output padding.
void requireWindowCounts(Val y, const Sliding &sliding, ArrayRef<int64_t> sizes) {
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    Dim covered = (y.size(2 + axis) - 1) * sliding.stride[axis] + sliding.reach(axis) - 2 * sliding.padding[axis];
    int64_t spare = (size - covered).constant();
    if (spare < 0 || spare >= std::max(sliding.stride[axis], sliding.dilation[axis]))
      fail(y, "{0} has sizes {1}, which this convolution does not give for an input of {2}", y, toString(y.sizes()),
           toString(sizes));
  }
}

Val inputWindows(Val x, const Sliding &sliding, ArrayRef<int64_t> counts, int64_t groups) {
  Val grouped = splitAxis(sliding.padded(x, counts), 1, {groups, 1, divideAxis(x, 1, groups)});
  return sliding.windows(grouped, counts);
}

Val groupedWeight(Val weight, int64_t groups) {
  Ints kernel = spatialSizes(weight);
  return reshape(weight,
                 joined({1, groups, divideAxis(weight, 0, groups), weight.size(1)}, Ints(kernel.size(), 1), kernel));
}

/// Sums over the taps and one other axis.
Val contractTaps(Val windows, Val weight, int64_t axis) {
  int64_t spatial = (windows.rank() - FirstPosition) / 2;
  Ints axes = axesBetween(FirstPosition + spatial, windows.rank());
  axes.insert(axes.begin(), axis);
  return mergeAxes(squeeze(contract(windows, weight, axes), axes), 1, 3);
}

Val convolution(Val x, Val weight, Ints stride, Ints padding, Ints dilation, int64_t groups) {
  Sliding sliding(x.builder(), spatialSizes(x).size(), spatialSizes(weight), stride, padding, dilation);
  requireRank(weight, x.rank());
  Val filters = groupedWeight(weight, groups);
  if (mismatched(x.size(1), weight.size(1) * groups))
    fail(x, "{0} has {1} channels, but {2} expects {3}", x, x.size(1), weight, weight.size(1) * groups);
  Ints counts = sliding.counts(x.builder(), spatialSizes(x));
  return contractTaps(inputWindows(x, sliding, counts, groups), filters, InputChannels);
}

Val convolutionWeight(Val x, Val g, Ints kernel, Ints stride, Ints padding, Ints dilation, int64_t groups) {
  Ints counts = spatialSizes(g);
  requireRank(x, g.rank());
  Sliding sliding(x.builder(), counts.size(), kernel, stride, padding, dilation);
  requireEqualAxes(x, 0, g, 0);
  requireWindowCounts(g, sliding, spatialSizes(x));
  Val windows = inputWindows(x, sliding, counts, groups);
  Val grouped = reshape(g, joined({g.size(0), groups, divideAxis(g, 1, groups), 1}, counts, Ints(counts.size(), 1)));
  Ints axes = axesBetween(FirstPosition, FirstPosition + sliding.rank());
  axes.insert(axes.begin(), 0);
  return reshape(contract(windows, grouped, axes), joined({g.size(1), divideAxis(x, 1, groups)}, sliding.kernel));
}

/// The input positions `first + i * stride` along one axis, which all meet the same taps. Position i is the sum over
/// j < `taps` of the gradient at `origin + i + j * spacing` times the weight at `lastTap - j * tapStep`.
struct Phase {
  int64_t first, count;
  int64_t taps, lastTap, tapStep;
  int64_t origin, spacing;

  int64_t length() const { return count + (taps - 1) * spacing; }
};

/// The phases that some tap reaches, in order. If these are all of them, they are given one length.
std::vector<Phase> phasesOf(const Sliding &sliding, int64_t axis, int64_t size) {
  int64_t stride = sliding.stride[axis], dilation = sliding.dilation[axis], kernel = sliding.kernel[axis];
  int64_t common = std::gcd(stride, dilation), tapStep = stride / common;
  std::vector<Phase> phases;
  for (int64_t tap = kernel - 1; tap >= std::max<int64_t>(kernel - tapStep, 0); --tap) {
    int64_t offset = tap * dilation - sliding.padding[axis], first = (offset % stride + stride) % stride;
    if (first < size)
      phases.push_back({first, (size - first + stride - 1) / stride, tap / tapStep + 1, tap, tapStep,
                        (first - offset) / stride, dilation / common});
  }
  llvm::sort(phases, [](const Phase &a, const Phase &b) { return a.first < b.first; });
  if (phases.size() == stride)
    for (Phase &phase : phases)
      phase.count = phases[0].count;
  return phases;
}

/// The transposed convolution as one small convolution for each combination of phases.
class PhasedConvolution {
public:
  PhasedConvolution(const Sliding &sliding, ArrayRef<int64_t> sizes) : sliding(sliding), sizes(sizes) {
    for (int64_t axis : range(sliding.rank()))
      phases.push_back(phasesOf(sliding, axis, sizes[axis]));
  }

  bool reachesNothing() const {
    return llvm::any_of(phases, [](const std::vector<Phase> &along) { return along.empty(); });
  }

  Val apply(Val g, Val weight, int64_t groups) {
    // One padded copy serves every phase.
    for (auto [axis, along] : llvm::enumerate(phases)) {
      int64_t size = g.extent(2 + axis), before = 0, after = 0;
      for (const Phase &phase : along) {
        before = std::max(before, -phase.origin);
        after = std::max(after, phase.origin + phase.length() - size);
      }
      g = pad(g, 2 + axis, before, after);
      for (Phase &phase : along)
        phase.origin += before;
    }
    Val grouped = splitAxis(g, 1, {groups, divideAxis(g, 1, groups), 1});
    Val y = interleave(grouped, groupedWeight(weight, groups), 0);
    // Cutting off the longer phases any earlier would keep the parts from being written straight into the whole.
    for (auto [axis, size] : llvm::enumerate(sizes))
      y = slice(y, 2 + axis, 0, size);
    return y;
  }

private:
  /// `g` and `weight` are already narrowed to one phase along the axes before `axis`.
  Val interleave(Val g, Val weight, int64_t axis) const {
    if (axis == sliding.rank())
      return contractTaps(g, weight, OutputChannels);
    int64_t position = FirstPosition + axis, stride = sliding.stride[axis];
    bool isDense = phases[axis].size() == stride;
    Vals parts;
    for (const Phase &phase : phases[axis]) {
      Val windows = window(slice(g, position, phase.origin, phase.length()), position, phase.taps, 1, phase.spacing);
      Val part = interleave(
          windows, slice(weight, position + sliding.rank(), phase.lastTap, phase.taps, -phase.tapStep), axis + 1);
      if (stride == 1)
        return part;
      parts.push_back(isDense ? unsqueeze(part, 3 + axis) : embed(part, 2 + axis, phase.first, sizes[axis], stride));
    }
    if (!isDense)
      return std::accumulate(parts.begin() + 1, parts.end(), parts[0], [](Val a, Val b) { return a + b; });
    return mergeAxes(concat(parts, 3 + axis), 2 + axis, 4 + axis);
  }

  const Sliding &sliding;
  ArrayRef<int64_t> sizes;
  std::vector<std::vector<Phase>> phases;
};

/// Where windows lie side by side each position meets one tap, so one product gives them all.
Val spreadTiles(Val g, Val weight, ArrayRef<int64_t> sizes, int64_t groups) {
  Dims gradientSizes = {g.size(0), groups, divideAxis(g, 1, groups), 1};
  Dims weightSizes = {1, groups, divideAxis(weight, 0, groups), weight.size(1)};
  Dims resultSizes = {g.size(0), weight.size(1) * groups};
  for (int64_t axis : axesBetween(2, g.rank())) {
    gradientSizes.append({g.size(axis), 1});
    weightSizes.append({1, weight.size(axis)});
    resultSizes.push_back(g.size(axis) * weight.size(axis));
  }
  Val grouped = reshape(g, gradientSizes);
  Val y = reshape(contract(grouped, reshape(weight, weightSizes), {OutputChannels}), resultSizes);
  for (auto [axis, size] : llvm::enumerate(sizes))
    y = pad(y, 2 + axis, 0, size - y.extent(2 + axis));
  return y;
}

/// The transposed convolution as one plain convolution that has a channel for each phase, which fills more lanes.
Val phasesAsChannels(Val g, Val weight, const Sliding &sliding, ArrayRef<int64_t> sizes) {
  int64_t rank = sliding.rank();
  Ints margins, weightOrder = {1}, tapAxes = {0}, resultOrder = {0, 1};
  for (int64_t axis : range(rank)) {
    int64_t at = 2 + 2 * axis, stride = sliding.stride[axis], count = llvm::divideCeil(sliding.kernel[axis], stride);
    weight = splitAxis(pad(weight, at, 0, count * stride - sliding.kernel[axis]), at, {count, stride});
    weight = slice(weight, at, count - 1, count, -1);
    margins.push_back(count - 1);
    weightOrder.push_back(at + 1);
    tapAxes.push_back(at);
    resultOrder.append({2 + rank + axis, 2 + axis});
  }
  weightOrder.append(tapAxes);
  // Without the copy, the filters would be read through a view in which their phases are not one axis.
  Val filters =
      g.builder().call("gradus::copy", {moveAxis(mergeAxes(permute(weight, weightOrder), 0, 1 + rank), 0, -1)});
  Val y = convolution(g, moveAxis(filters, -1, 0), {1}, margins, {1}, 1);
  y = permute(splitAxis(y, 1, joined({weight.size(1)}, sliding.stride)), resultOrder);
  for (auto [axis, size, padding] : llvm::enumerate(sizes, sliding.padding)) {
    y = mergeAxes(y, 2 + axis, 4 + axis);
    y = pad(y, 2 + axis, -padding, size + padding - y.extent(2 + axis));
  }
  return y;
}

/// The transposed convolution with a channel for each tap along the first axis, and then those channels shifted and
/// added. That fills more lanes, and multiplies no padding along that axis, whose stride must be 1.
Val tapsAsChannels(Val g, Val weight, Sliding sliding, Ints sizes) {
  int64_t taps = std::exchange(sliding.kernel[0], 1), padding = std::exchange(sliding.padding[0], 0),
          size = std::exchange(sizes[0], g.extent(2));
  Val filters = g.builder().call("gradus::copy", {unsqueeze(mergeAxes(moveAxis(weight, 2, 1), 1, 3), 2)});
  Val parts = splitAxis(PhasedConvolution(sliding, sizes).apply(g, filters, 1), 1, {taps, weight.size(1)});
  Val total;
  for (int64_t tap : range(taps)) {
    int64_t before = tap * sliding.dilation[0] - padding;
    Val part = pad(squeeze(slice(parts, 1, tap, 1), {1}), 2, before, size - before - g.extent(2));
    total = tap ? total + part : part;
  }
  return total;
}

Val convolutionInput(Val g, Val weight, Ints size, Ints stride, Ints padding, Ints dilation, int64_t groups) {
  Sliding sliding(g.builder(), spatialSizes(g).size(), spatialSizes(weight), stride, padding, dilation);
  requireRank(weight, g.rank());
  Ints sizes = perAxis(g.builder(), "output size", size, sliding.rank(), 0);
  if (g.extent(1) != weight.extent(0))
    fail(g, "{0} has {1} channels, but {2} expects {3}", g, g.size(1), weight, weight.size(0));
  divideAxis(weight, 0, groups);
  requireWindowCounts(g, sliding, sizes);
  if (sliding.kernel == sliding.stride && sliding.padding == Ints(sliding.rank(), 0) &&
      sliding.dilation == Ints(sliding.rank(), 1) && product(sliding.kernel) > 1)
    return spreadTiles(g, weight, sizes, groups);
  constexpr int64_t FewChannels = 4, FewPhases = 8;
  if (groups == 1 && weight.extent(1) <= FewChannels && g.extent(1) > 2 * FewChannels &&
      sliding.dilation == Ints(sliding.rank(), 1) && checkedProduct(sliding.stride) > 1 &&
      checkedProduct(sliding.stride) <= FewPhases && llvm::all_of_zip(sliding.kernel, sliding.stride, std::greater<>()))
    return phasesAsChannels(g, weight, sliding, sizes);
  // Each phase is a convolution of its own.
  constexpr int64_t MaxPhases = 1 << 16;
  int64_t phaseCount = 1;
  for (auto [taps, step] : llvm::zip(sliding.kernel, sliding.stride))
    phaseCount *= std::min(taps, step);
  if (phaseCount > MaxPhases)
    fail(
        g,
        "a transposed convolution with the kernel {0} and the stride {1} has more than 2^16 phases, which is the limit",
        toString(sliding.kernel), toString(sliding.stride));
  PhasedConvolution phased(sliding, sizes);
  if (phased.reachesNothing())
    return full(g.builder(), joined({g.size(0), weight.size(1) * groups}, sizes), 0, computeType(g.dtype()));
  constexpr int64_t MaxChannels = 12, MaxTaps = 7;
  if (groups == 1 && weight.extent(1) <= MaxChannels && g.extent(1) > 2 * FewChannels && sliding.stride[0] == 1 &&
      sliding.kernel[0] > 1 && sliding.kernel[0] <= MaxTaps)
    return tapsAsChannels(g, weight, sliding, sizes);
  return phased.apply(g, weight, groups);
}

Val weightGradient(Val x, Val g, Val weight, const Ints &stride, const Ints &padding, const Ints &dilation,
                   int64_t groups) {
  Val input = convert(x, weight.dtype()), output = convert(g, weight.dtype());
  return x.builder().call("gradus::convolution_weight",
                          {input, output, spatialSizes(weight), stride, padding, dilation, groups});
}

Val transform(Val x, Axes axes, const std::vector<double> &entries, double noise) {
  requireFloating(x);
  Val terms = x;
  for (int64_t axis : axes) {
    int64_t columns = x.extent(axis);
    if (!columns || entries.empty() || entries.size() % columns)
      fail(x, "a matrix of {0} entries does not fit axis {1} of {2}", entries.size(), axis, x);
    Tensor matrix(x.dtype(), {static_cast<int64_t>(entries.size()) / columns, columns});
    for (auto [position, entry] : llvm::enumerate(entries))
      matrix.set(position, entry);
    Val wide = unsqueeze(moveAxis(x, axis, -1), -2);
    Val mixed = contract(wide, withRank(x.builder().constant(std::move(matrix)), wide.rank()), {-1});
    x = moveAxis(convert(squeeze(mixed, {-1}), x.dtype()), -1, axis);
  }
  return noise > 0 ? where(abs(x) < sum(abs(terms), axes) * noise, 0, x) : x;
}

} // namespace

void defineConvolutionFunctions(OpSet &ops) {
  ops.function("gradus::convolution(Tensor x, Tensor weight, *, int[] stride, int[] padding, int[] dilation, "
               "int groups) -> Tensor")
      .doc("Correlates [batch, in, *sizes] with [out, in / groups, *kernel]. 16-bit floats give `Float`.")
      .body(convolution)
      .grad("x",
            [](Val g, Val, Val x, Val weight, Ints stride, Ints padding, Ints dilation, int64_t groups) {
              return g.builder().call("gradus::convolution_input", {convert(g, x.dtype()), weight, spatialSizes(x),
                                                                    stride, padding, dilation, groups});
            })
      .grad("weight", [](Val g, Val, Val x, Val weight, Ints stride, Ints padding, Ints dilation, int64_t groups) {
        return weightGradient(x, g, weight, stride, padding, dilation, groups);
      });
  ops.function("gradus::convolution_input(Tensor y, Tensor weight, *, int[] size, int[] stride, int[] padding, "
               "int[] dilation, int groups) -> Tensor")
      .doc("The transpose of `convolution` in its input, whose spatial sizes are `size`.")
      .body(convolutionInput)
      .grad("y",
            [](Val g, Val, Val y, Val weight, Ignored, Ints stride, Ints padding, Ints dilation, int64_t groups) {
              Val gradient = g.builder().call("gradus::convolution",
                                              {convert(g, y.dtype()), weight, stride, padding, dilation, groups});
              // Output padding of a stride or more leaves room for windows that `y` does not have.
              for (int64_t axis : axesBetween(2, y.rank()))
                gradient = pad(gradient, axis, 0, y.extent(axis) - gradient.extent(axis));
              return gradient;
            })
      .grad("weight", [](Val g, Val, Val y, Val weight, Ignored, Ints stride, Ints padding, Ints dilation,
                         int64_t groups) { return weightGradient(g, y, weight, stride, padding, dilation, groups); });
  ops.function("gradus::convolution_weight(Tensor x, Tensor y, *, int[] kernel, int[] stride, int[] padding, "
               "int[] dilation, int groups) -> Tensor")
      .doc("The transpose of `convolution` in its weight, whose spatial sizes are `kernel`.")
      .differentiability(Differentiability::Forbidden)
      .body(convolutionWeight);
  ops.function("gradus::transform(Tensor x, *, int[] axes, float[] matrix, float noise) -> Tensor")
      .doc("Multiplies by a small row-major `matrix`, whose zeros may be skipped, along each of `axes`. A result below "
           "`noise` times the sum of its terms' magnitudes is 0.")
      .body(transform);
}

} // namespace gradus
