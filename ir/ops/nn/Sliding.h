#pragma once

#include "ir/ops/nn/Layers.h"

namespace gradus {

/// One entry for each of `count` spatial axes, from a list of that many or of one. Fails on an entry below `lowest`.
Ints perAxis(const Builder &builder, StringRef what, ArrayRef<int64_t> values, int64_t count, int64_t lowest);

/// How a window slides over the last axes of a tensor. Each list has an entry for each of those axes.
struct Sliding {
  Ints kernel;
  Ints stride;
  Ints padding; ///< At each end.
  Ints dilation;

  /// Checks the lists, and repeats those that have one entry.
  Sliding(const Builder &builder, int64_t rank, ArrayRef<int64_t> kernel, ArrayRef<int64_t> stride,
          ArrayRef<int64_t> padding, ArrayRef<int64_t> dilation);

  int64_t rank() const { return kernel.size(); }
  /// From a window's first tap to its last, inclusive.
  int64_t reach(int64_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  /// The sizes of the axes of `x` that the window slides over.
  Ints sizesIn(Val x) const { return lastExtents(x, rank()); }
  /// How many windows fit into those sizes; with `roundUp` the last may overhang. Fails if none does.
  Ints counts(const Builder &builder, ArrayRef<int64_t> sizes, bool roundUp = false) const;

  /// `x` with the padding that `counts` windows read.
  Val padded(Val x, ArrayRef<int64_t> counts, Scalar fill = 0) const;
  /// The view [..., *counts, *kernel] of a tensor that is already padded.
  Val windows(Val padded, ArrayRef<int64_t> counts) const;
};

} // namespace gradus
