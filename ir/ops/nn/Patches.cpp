#include "ir/ops/nn/Sliding.h"

namespace gradus {
namespace {

/// Reorders the last axes of `x`; `order` counts from the first of them.
Val permuteLast(Val x, ArrayRef<int64_t> order) {
  int64_t first = x.rank() - order.size();
  Ints whole = range(first);
  for (int64_t axis : order)
    whole.push_back(first + axis);
  return permute(x, whole);
}

/// `x` under new sizes for its last `count` axes.
Val reshapeLast(Val x, int64_t count, const Dims &last) {
  Dims sizes = sizesOf(x, range(x.rank() - count));
  sizes.append(last);
  return reshape(x, sizes);
}

Val pixelShuffle(Val x, int64_t upscale) {
  requireRank(x, 3, MaxRank);
  int64_t factor = perAxis(x.builder(), "factor", upscale, 1, 1)[0], channels = divideAxis(x, -3, factor * factor);
  Val split = permuteLast(splitAxis(x, -3, {channels, factor, factor}), {0, 3, 1, 4, 2});
  return reshapeLast(split, 5, {channels, x.size(-2) * factor, x.size(-1) * factor});
}

Val pixelUnshuffle(Val x, int64_t factor) {
  requireRank(x, 3, MaxRank);
  int64_t height = divideAxis(x, -2, factor), width = divideAxis(x, -1, factor);
  Val split = permuteLast(reshapeLast(x, 2, {height, factor, width, factor}), {0, 2, 4, 1, 3});
  return reshapeLast(split, 5, {x.size(-3) * factor * factor, height, width});
}

Val imageToColumns(Val x, Ints kernel, Ints dilation, Ints padding, Ints stride) {
  requireRank(x, 3, 4);
  Sliding sliding(x.builder(), 2, kernel, stride, padding, dilation);
  Ints counts = sliding.counts(x.builder(), sliding.sizesIn(x));
  Val windows = permuteLast(sliding.windows(sliding.padded(x, counts), counts), {2, 3, 0, 1});
  return reshapeLast(windows, 5, {x.size(-3) * product(sliding.kernel), product(toDims(counts))});
}

Val columnsToImage(Val x, Ints outputSize, Ints kernel, Ints dilation, Ints padding, Ints stride) {
  requireRank(x, 2, 3);
  Sliding sliding(x.builder(), 2, kernel, stride, padding, dilation);
  Ints sizes = perAxis(x.builder(), "output size", outputSize, 2, 0), counts = sliding.counts(x.builder(), sizes);
  if (x.size(-1) != product(toDims(counts)))
    fail(x, "{0} has {1} columns, but the output has {2} windows", x, x.size(-1), toString(counts));
  int64_t channels = divideAxis(x, -2, product(sliding.kernel));
  if (channels == 0)
    fail(x, "{0} has no channels", x);
  Val y = reshapeLast(widen(x), 2, {channels, sliding.kernel[0], sliding.kernel[1], counts[0], counts[1]});
  for (int64_t axis : {0, 1}) {
    int64_t border = sliding.padding[axis];
    Val total;
    for (int64_t tap = 0; tap < sliding.kernel[axis]; ++tap) {
      Val part = embed(elementAt(y, axis - 4, tap), axis - 2, tap * sliding.dilation[axis], sizes[axis] + 2 * border,
                       sliding.stride[axis]);
      total = total ? total + part : part;
    }
    y = slice(total, axis - 2, border, sizes[axis]);
  }
  return convert(y, x.dtype());
}

} // namespace

void definePatches(OpSet &ops) {
  ops.composite("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor")
      .doc("Turns groups of channels into square blocks of pixels.")
      .body(pixelShuffle);
  ops.composite("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor")
      .doc("Turns square blocks of pixels into groups of channels.")
      .body(pixelUnshuffle);
  ops.composite("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor")
      .doc("Interleaves the groups of channels.")
      .body([](Val x, int64_t groups) {
        requireRank(x, 3, MaxRank);
        return reshape(transpose(splitAxis(x, 1, {groups, divideAxis(x, 1, groups)}), 1, 2), x.sizes());
      });
  ops.composite(
         "aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> Tensor")
      .doc("Each sliding window of an image as a column.")
      .out()
      .body(imageToColumns);
  ops.composite("aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, "
                "int[2] stride) -> Tensor")
      .doc("The transpose of `im2col`: adds each column into its window.")
      .out()
      .body(columnsToImage);
}

} // namespace gradus
