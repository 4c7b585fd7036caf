#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Where a tensor's elements lie in memory.
struct Layout {
  Ints strides;
  /// If `block` is not 0, `blockAxis` is cut into blocks of that size, which lie `blockStride` apart.
  int64_t blockAxis = 0;
  int64_t block = 0;
  int64_t blockStride = 0;
  /// For a tensor that lies inside another: where it starts, and the other's span.
  int64_t offset = 0;
  int64_t enclosingSpan = 0;

  /// The elements to allocate, gaps included.
  int64_t span(ArrayRef<int64_t> sizes) const;
  bool isRowMajor(ArrayRef<int64_t> sizes) const;
};

/// The axes lie in `order`, and the last of them is cut into blocks that lie one after the other.
Layout blockedLayout(Ints sizes, ArrayRef<int64_t> order, int64_t block);

/// The axes from outermost to innermost. One that has size 1 or stride 0 keeps its place.
Ints orderOf(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides);
/// The axis with the least stride, among those that have several elements in memory; -1 if there is none.
int64_t innermostAxis(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides);

/// `order` with `axis` last; unchanged if that is -1.
Ints withInnermost(Ints order, int64_t axis);
/// Strides for a buffer with the axes in the order of `strides`, and long rows that start on a cache line and do not
/// share cache sets.
Ints bufferStrides(const Type &type, ArrayRef<int64_t> strides);

/// Rounded up to an odd number of cache lines, so that buffers that are streamed together do not share cache sets.
int64_t inOddLines(int64_t bytes);

/// The strides in a value's type, or else row-major ones.
Ints stridesOf(const Value &value);
void setStrides(Value &value, ArrayRef<int64_t> strides);

/// A map from a tensor's row-major positions to offsets, as nested runs. Unlike strides, it is untouched by a reshape.
class Runs {
public:
  Runs(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides);

  /// Nothing if an axis of `sizes` ends inside a run that it does not divide.
  std::optional<Runs> permuted(ArrayRef<int64_t> sizes, ArrayRef<int64_t> order) const;
  /// The distance between the first two elements along each axis, on the same condition.
  std::optional<Ints> leadingStrides(ArrayRef<int64_t> sizes) const;
  /// How many elements at a time lie side by side.
  int64_t contiguous() const { return !runs.empty() && runs.back().stride == 1 ? runs.back().size : 1; }
  bool operator==(const Runs &) const = default;

private:
  struct Run {
    int64_t size;
    int64_t stride;
    bool operator==(const Run &) const = default;
  };
  using RunList = SmallVector<Run, 4>;

  Runs() = default;
  void appendInner(Run run);
  std::optional<SmallVector<RunList>> byAxis(ArrayRef<int64_t> sizes) const;

  RunList runs; ///< Outermost first, and as long as they can be.
};

} // namespace gradus
