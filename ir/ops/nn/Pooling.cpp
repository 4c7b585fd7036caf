#include "ir/ops/nn/Resample.h"
#include "ir/ops/nn/Sliding.h"

#include <limits>

namespace gradus {
namespace {

/// The elements of every window; `taps` are the axes that run through one.
struct Windows {
  Val values;
  Ints taps;
};

/// Cuts a tensor into windows, with `fill` wherever they reach outside it.
using Cutter = function_ref<Windows(Val x, Scalar fill)>;

Ints spatialSizes(Val x, int64_t spatial) {
  requireRank(x, spatial + 1, spatial + 2);
  Ints sizes = lastExtents(x, spatial);
  if (llvm::is_contained(sizes, 0))
    fail(x, "{0} has the sizes {1}, but its last {2} must not be 0", x, toString(x.sizes()), spatial);
  return sizes;
}

/// Pooling with windows of one size at even steps.
struct Regular {
  Sliding sliding;
  Ints sizes;
  Ints counts;

  Regular(Val x, int64_t spatial, const Ints &kernel, const Ints &stride, const Ints &padding, const Ints &dilation,
          bool roundUp)
      : sliding(x.builder(), spatial, kernel, stride.empty() ? kernel : stride, padding, dilation),
        sizes(spatialSizes(x, spatial)), counts(sliding.counts(x.builder(), sizes, roundUp)) {
    for (int64_t axis : range(spatial))
      if (sliding.padding[axis] > sliding.kernel[axis] / 2)
        fail(x, "the padding {0} is more than half of the kernel size {1}", toString(sliding.padding),
             toString(sliding.kernel));
  }

  bool reachesOutside() const {
    return llvm::any_of(range(sliding.rank()), [&](int64_t axis) {
      return sliding.padding[axis] > 0 || (counts[axis] - 1) * sliding.stride[axis] + sliding.reach(axis) > sizes[axis];
    });
  }

  Windows operator()(Val x, Scalar fill) const {
    x = sliding.padded(x, counts, fill);
    int64_t first = x.rank() - sliding.rank();
    if (sliding.kernel != sliding.stride || sliding.dilation != Ints(sliding.rank(), 1))
      return {sliding.windows(x, counts), axesBetween(x.rank(), x.rank() + sliding.rank())};
    // Windows that lie side by side are a reshape, and so is their gradient.
    Dims tiled = sizesOf(x, range(first));
    Ints taps;
    for (auto [axis, count] : llvm::enumerate(counts)) {
      x = slice(x, first + axis, 0, count * sliding.kernel[axis]);
      tiled.append({count, sliding.kernel[axis]});
      taps.push_back(tiled.size() - 1);
    }
    return {reshape(x, tiled), taps};
  }

  /// How many taps of each window along `axis` lie within `margin` of the input.
  Val coverage(Builder &builder, int64_t axis, int64_t margin) const {
    int64_t kernel = sliding.kernel[axis], stride = sliding.stride[axis], padding = sliding.padding[axis];
    if (margin == padding && (counts[axis] - 1) * stride + kernel - padding <= sizes[axis] + margin)
      return builder.number(kernel);
    Val start = alongAxis(iota(builder, counts[axis]), 0, sliding.rank() - axis) * stride - padding;
    Val end = min(start + kernel, sizes[axis] + margin);
    return end - max(start, -margin);
  }
};

void requireChannels(Val x, int64_t spatial) {
  if (x.rank() > spatial && x.size(-spatial - 1) == 0)
    fail(x, "{0} has the sizes {1}, but only its batch may be empty", x, toString(x.sizes()));
}

Val averagePool(Val x, const Regular &pool, bool countPadding, std::optional<int64_t> divisor) {
  if (divisor == 0)
    fail(x, "divisor_override must not be 0");
  typeIn(Domain::Numeric, x.dtype(), x.builder());
  Windows windows = pool(widen(x), 0);
  Val total = squeeze(sum(windows.values, windows.taps), windows.taps);
  Val count = x.builder().number(divisor.value_or(1));
  if (!divisor)
    for (int64_t axis : range(pool.sliding.rank()))
      count = count * pool.coverage(x.builder(), axis, countPadding ? pool.sliding.padding[axis] : 0);
  return convert(isFloating(x.dtype()) ? total * (1 / convert(count, total.dtype())) : total / count, x.dtype());
}

// Max pooling. Each element of a window has a rank in row-major order, which settles ties.

/// The rank of a tap that is outside the input.
constexpr int32_t Outside = std::numeric_limits<int32_t>::max();

/// As in PyTorch, the rank of the last NaN or else of the first maximum.
Val rankOfMaximum(Val x, Val maximum, Val ranks, ArrayRef<int64_t> axes) {
  Val ifNumber = where(x == maximum, ranks, Outside), ifNaN = ~ranks;
  Val least = reduce(where(isNaN(x), ifNaN, ifNumber), axes, Combine::Min);
  return max(least, ~least);
}

Val numbered(Val x, const Dims &sizes) {
  if (product(sizes).constant() >= Outside)
    fail(x, "pooling is limited to 2^31 - 2 positions in each channel, but {0} has {1}", x, product(sizes));
  return reshape(convert(iota(x.builder(), product(sizes)), DType::Int), sizes);
}

/// The maxima, then their positions in a channel if `withIndices`.
Vals maxPool(Val x, int64_t spatial, Cutter cut, bool reachesOutside, bool withIndices) {
  typeIn(Domain::Numeric, x.dtype(), x.builder());
  auto [values, taps] = cut(x, Scalar::lowest(x.dtype()));
  Val ranks;
  if (reachesOutside || withIndices) {
    Val positions = numbered(x, sizesOf(x, axesBetween(x.rank() - spatial, x.rank())));
    ranks = cut(withRank(positions, x.rank()), Outside).values;
  } else {
    Dims sizes(values.rank(), 1);
    for (int64_t axis : taps)
      sizes[axis] = values.size(axis);
    ranks = numbered(x, sizes);
  }
  Val maximum = x.builder().call("gradus::first_max", {values, ranks, taps});
  Vals results = {squeeze(maximum, taps)};
  if (withIndices)
    results.push_back(convert(squeeze(rankOfMaximum(values, maximum, ranks, taps), taps), DType::Long));
  return results;
}

// Adaptive pooling. Window i of n over a size s spans floor(i * s / n) up to ceil((i + 1) * s / n).

struct Adaptive {
  Ints sizes;
  Ints counts;

  Adaptive(Val x, int64_t spatial, const Ints &outputSize) : sizes(spatialSizes(x, spatial)) {
    if (outputSize.size() != spatial)
      fail(x, "the output size is {0}, but there are {1} spatial axes", toString(outputSize), spatial);
    counts = perAxis(x.builder(), "output size", outputSize, spatial, 0);
  }

  int64_t axisIn(Val x, int64_t axis) const { return x.rank() - static_cast<int64_t>(sizes.size()) + axis; }

  /// The same windows as regular ones, if the counts divide the sizes.
  std::optional<Regular> asRegular(Val x) const {
    Ints kernel;
    for (auto [size, count] : llvm::zip(sizes, counts)) {
      if (count == 0 || size % count != 0)
        return std::nullopt;
      kernel.push_back(size / count);
    }
    return Regular(x, sizes.size(), kernel, kernel, {0}, {1}, false);
  }

  template <class T> T start(int64_t axis, T index) const { return index * sizes[axis] / counts[axis]; }
  template <class T> T end(int64_t axis, T index) const {
    return (index * sizes[axis] + (sizes[axis] + counts[axis] - 1)) / counts[axis];
  }

  Windows operator()(Val x, Scalar fill) const {
    int64_t at = axisIn(x, 0);
    Ints taps;
    for (auto [axis, count] : llvm::enumerate(counts)) {
      int64_t widest = std::min(sizes[axis], sizes[axis] / std::max<int64_t>(count, 1) + 2);
      Val index = alongAxis(iota(x.builder(), count), at, x.rank() + 1), first = start(axis, index);
      Val sources = first + alongAxis(iota(x.builder(), widest), at + 1, x.rank() + 1);
      Val taken = splitAxis(take(x, sources, at), at, {count, widest});
      x = where(sources < end(axis, index), taken, fill);
      taps.push_back(at + 1);
      at += 2;
    }
    return {x, taps};
  }
};

Val adaptiveAveragePool(Val x, const Adaptive &pool) {
  requireFloating(x);
  if (std::optional<Regular> regular = pool.asRegular(x))
    return averagePool(x, *regular, true, {});
  Val y = widen(x);
  for (int64_t axis : range(pool.counts.size())) {
    requireWeightForEachSource(y, pool.axisIn(x, axis), pool.counts[axis]);
    y = resample(y, pool.axisIn(x, axis), pool.counts[axis], [&](int64_t index) {
      int64_t start = pool.start(axis, index), end = pool.end(axis, index);
      Taps taps;
      for (int64_t source = start; source < end; ++source)
        taps.push_back({source, 1 / static_cast<double>(end - start)});
      return taps;
    });
  }
  return convert(y, x.dtype());
}

Val maxUnpool(Val x, Val indices, Ints outputSize, int64_t spatial) {
  spatialSizes(x, spatial);
  requireSizes(indices, x.sizes());
  int64_t first = x.rank() - spatial;
  Dims plane = toDims(perAxis(x.builder(), "output size", outputSize, spatial, 0)), sizes = sizesOf(x, range(first));
  sizes.push_back(product(plane));
  Val zeros = full(x.builder(), sizes, 0, x.dtype());
  Val positions = checkIndex(mergeAxes(indices, first, x.rank()), sizes.back());
  return splitAxis(scatter(zeros, positions, mergeAxes(x, first, x.rank()), first, Combine::Set), first, plane);
}

void defineForRank(OpSet &ops, int64_t spatial) {
  auto schema = [&](const char *text, StringRef extra = "") { return gradus::format(text, spatial, extra); };
  auto regularMax = [=](bool withIndices) {
    return [=](Val x, Ints kernel, Ints stride, Ints padding, Ints dilation, bool roundUp) {
      Regular pool(x, spatial, kernel, stride, padding, dilation, roundUp);
      requireChannels(x, spatial);
      // A ReLU does the same afterwards, on fewer elements, and then its gradient does not need the whole image.
      const Node *source = x.value()->node();
      if (!withIndices && source && source->kind() == "gradus::relu" && pool.sliding.dilation == Ints(spatial, 1))
        return Arg(
            x.builder().call("gradus::relu", {maxPool(x.input(0), spatial, pool, pool.reachesOutside(), false)[0]}));
      Vals results = maxPool(x, spatial, pool, pool.reachesOutside(), withIndices);
      return withIndices ? Arg(results) : Arg(results[0]);
    };
  };
  const char *maxSchema = "aten::max_pool{0}d{1}(Tensor self, int[{0}] kernel_size, int[{0}] stride=[], "
                          "int[{0}] padding=0, int[{0}] dilation=1, bool ceil_mode=False) -> ";
  ops.composite(schema(maxSchema) + "Tensor")
      .doc("The maximum of each window. Its gradient goes to the first of equals.")
      .body(regularMax(false));
  ops.composite(schema(maxSchema, "_with_indices") + "(Tensor, Tensor)")
      .doc("The maximum of each window, and its position in the channel.")
      .out()
      .body(regularMax(true));

  auto average = [=](Val x, Ints kernel, Ints stride, Ints padding, bool roundUp, bool countPadding,
                     std::optional<int64_t> divisor) {
    Regular pool(x, spatial, kernel, stride, padding, {1}, roundUp);
    requireChannels(x, spatial);
    if (spatial == 3 && !llvm::all_of_zip(pool.sliding.kernel, pool.sizes, std::less_equal<>()))
      fail(x, "the kernel size {0} exceeds the sizes {1}", toString(pool.sliding.kernel), toString(pool.sizes));
    return averagePool(x, pool, countPadding, divisor);
  };
  OpSet::Entry &entry =
      ops.composite(schema("aten::avg_pool{0}d(Tensor self, int[{0}] kernel_size, int[{0}] stride=[], "
                           "int[{0}] padding=0, bool ceil_mode=False, bool count_include_pad=True{1}) -> Tensor",
                           spatial > 1 ? ", int? divisor_override=None" : ""))
          .doc("The mean of each window.")
          .out();
  if (spatial > 1)
    entry.body(average);
  else
    entry.body([=](Val x, Ints kernel, Ints stride, Ints padding, bool roundUp, bool countPadding) {
      return average(x, kernel, stride, padding, roundUp, countPadding, {});
    });

  ops.composite(schema("aten::adaptive_avg_pool{0}d(Tensor self, SymInt[{0}] output_size) -> Tensor"))
      .doc("The means of as many windows as `output_size` asks for.")
      .out()
      .body([=](Val x, Ints size) { return adaptiveAveragePool(x, Adaptive(x, spatial, size)); });
  ops.composite(schema("aten::adaptive_max_pool{0}d(Tensor self, int[{0}] output_size) -> (Tensor, Tensor)"))
      .doc("The maxima of as many windows as `output_size` asks for, and their positions in the channel.")
      .out()
      .body([=](Val x, Ints size) {
        Adaptive pool(x, spatial, size);
        requireChannels(x, spatial);
        std::optional<Regular> regular = pool.asRegular(x);
        return regular ? maxPool(x, spatial, *regular, false, true) : maxPool(x, spatial, pool, true, true);
      });
  if (spatial > 1)
    ops.composite(schema("aten::max_unpool{0}d(Tensor self, Tensor indices, SymInt[{0}] output_size{1}) -> Tensor",
                         spatial == 3 ? ", int[3] stride, int[3] padding" : ""))
        .doc("Puts each maximum back at its position in the channel, among zeros.")
        .body([=](Val x, Val indices, Ints size) { return maxUnpool(x, indices, size, spatial); });
}

} // namespace

void definePooling(OpSet &ops) {
  ops.function("gradus::first_max(Tensor x, Tensor ranks, *, int[] axes) -> Tensor")
      .doc("The maximum over `axes`. Among equals the gradient goes to the element of least rank, an `Int`.")
      .body([](Val x, Val, Axes axes) { return reduce(x, axes, Combine::Max); })
      .grad("x", [](Val g, Val y, Val x, Val ranks, Ints axes) {
        return where(ranks == rankOfMaximum(x, y, ranks, axes), g, 0);
      });
  for (int64_t spatial : {1, 2, 3})
    defineForRank(ops, spatial);
}

} // namespace gradus
