#include "ir/ops/nn/Sliding.h"

namespace gradus {

Ints perAxis(const Builder &builder, StringRef what, ArrayRef<int64_t> values, int64_t count, int64_t lowest) {
  // Keeps the product of any two entries far from overflow.
  constexpr int64_t Highest = int64_t{1} << 30;
  if (values.size() != count && values.size() != 1)
    fail(builder, "the {0} is {1}, but there are {2} spatial axes", what, toString(values), count);
  if (llvm::any_of(values, [&](int64_t value) { return value < lowest || value > Highest; }))
    fail(builder, "the {0} is {1}, but each entry must be from {2} to 2^30", what, toString(values), lowest);
  return values.size() == count ? Ints(values) : Ints(count, values[0]);
}

Sliding::Sliding(const Builder &builder, int64_t rank, ArrayRef<int64_t> kernel, ArrayRef<int64_t> stride,
                 ArrayRef<int64_t> padding, ArrayRef<int64_t> dilation)
    : kernel(perAxis(builder, "kernel size", kernel, rank, 1)), stride(perAxis(builder, "stride", stride, rank, 1)),
      padding(perAxis(builder, "padding", padding, rank, 0)),
      dilation(perAxis(builder, "dilation", dilation, rank, 1)) {}

Ints Sliding::counts(const Builder &builder, ArrayRef<int64_t> sizes, bool roundUp) const {
  Ints counts;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    int64_t spare = size + 2 * padding[axis] - reach(axis) + (roundUp ? stride[axis] - 1 : 0);
    if (spare < 0)
      fail(builder, "a kernel of {0} with dilation {1} does not fit into the sizes {2} with padding {3}",
           toString(kernel), toString(dilation), toString(sizes), toString(padding));
    int64_t count = spare / stride[axis] + 1;
    bool startsInPadding = (count - 1) * stride[axis] >= size + padding[axis];
    counts.push_back(count - (roundUp && startsInPadding));
  }
  return counts;
}

Val Sliding::padded(Val x, ArrayRef<int64_t> counts, Scalar fill) const {
  for (auto [axis, size] : llvm::enumerate(sizesIn(x))) {
    int64_t needed = (Dim(counts[axis] - 1) * stride[axis] + reach(axis)).constant();
    int64_t after = std::max(padding[axis], needed - size - padding[axis]);
    x = pad(x, x.rank() - rank() + axis, padding[axis], after, fill);
  }
  return x;
}

Val Sliding::windows(Val padded, ArrayRef<int64_t> counts) const {
  int64_t first = padded.rank() - rank();
  for (int64_t axis : range(rank())) {
    padded = window(padded, first + axis, kernel[axis], stride[axis], dilation[axis]);
    padded = slice(padded, first + axis, 0, counts[axis]);
  }
  return padded;
}

} // namespace gradus
