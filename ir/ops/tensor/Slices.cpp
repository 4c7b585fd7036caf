#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

/// Keeps a list of views, which is built one by one, far from filling the memory.
static constexpr int64_t MaxPieces = 1 << 18;

/// Counts a negative position from the end.
static Dim fromEnd(const Dim &position, const Dim &size) {
  if (position.isStatic())
    return position.constant() < 0 ? size + position : position;
  Val value = position.dynamic();
  Val wrapped = value + size;
  return Dim(where(value < 0, wrapped, value));
}

/// The bound of a slice, as Python reads it.
static Dim clampedBound(const Dim &bound, const Dim &size) {
  if (bound == 0 || bound == size)
    return bound;
  if (bound.isStatic() && bound.constant() >= MaxElements)
    return size;
  return minimum(maximum(fromEnd(bound, size), 0), size);
}

static Val sliceBetween(Val x, Axis axis, const std::optional<Dim> &start, const std::optional<Dim> &end,
                        int64_t step) {
  requireRankAtLeast(x, 1);
  if (step <= 0)
    fail(x, "the step must be positive, but is {0}", step);
  Dim size = x.size(axis);
  Dim first = clampedBound(start.value_or(0), size);
  Dim last = clampedBound(end.value_or(size), size);
  if (first == 0 && last == size && step == 1)
    return x;
  Dim span = maximum(last - first, 0);
  step = std::min(step, size.isStatic() ? size.constant() + 1 : MaxElements);
  return slice(x, axis, first, step == 1 ? span : (span + (step - 1)) / step, step);
}

static Val selectAt(Val x, Axis axis, const Dim &index) {
  requireRankAtLeast(x, 1);
  Dim size = x.size(axis);
  if (!index.isStatic() || !size.isStatic())
    return squeeze(slice(x, axis, Dim(checkIndex(index.toVal(x.builder()), size, "index", true)), 1), {axis});
  if (index.constant() < -size.constant() || index.constant() >= size.constant())
    fail(x, "index {0} is out of range for axis {1} of {2}, of size {3}", index, axis.index, x, size);
  return squeeze(slice(x, axis, fromEnd(index, size), 1), {axis});
}

static Val narrowTo(Val x, Axis axis, const Dim &start, const Dim &length) {
  requireRankAtLeast(x, 1);
  Builder &builder = x.builder();
  Dim size = x.size(axis);
  Dim count = nonNegative(builder, length, "the length");
  Val first = fromEnd(start, size).toVal(builder);
  Val isInside = first >= 0;
  isInside = isInside & (first <= size - count);
  first = ensure(first, isInside,
                 gradus::format("{0} elements from position {1} do not fit an axis of size {2}", length, "{}", size));
  return slice(x, axis, Dim(first), count);
}

static Vals splitBySizes(Val x, const Dims &sizes, Axis axis) {
  requireRankAtLeast(x, 1);
  Builder &builder = x.builder();
  Dims starts{0};
  for (const Dim &size : sizes) {
    if (size.isStatic() && size.constant() > MaxElements)
      fail(x, "the size {0} is too large", size);
    starts.push_back(starts.back() + nonNegative(builder, size, "a size"));
  }
  if (Dim size = x.size(axis); size != starts.back()) {
    Val total = starts.back().toVal(builder);
    ensure(total, total == size,
           gradus::format("the sizes add up to {0}, but axis {1} has size {2}", "{}", axis.index, size));
  }
  Vals pieces;
  for (auto [start, size] : llvm::zip(starts, sizes))
    pieces.push_back(slice(x, axis, start, size));
  return pieces;
}

/// `count` pieces, each of `sizeOf(index)` elements.
static Vals splitInto(Val x, Axis axis, int64_t count, function_ref<Dim(int64_t)> sizeOf) {
  if (count > MaxPieces)
    fail(x, "would give {0} tensors, but at most {1} are supported", count, MaxPieces);
  Dims sizes;
  for (int64_t index : range(count))
    sizes.push_back(sizeOf(index));
  return splitBySizes(x, sizes, axis);
}

static Vals splitEvery(Val x, int64_t size, Axis axis) {
  requireRankAtLeast(x, 1);
  int64_t total = x.extent(axis);
  if (size < 0 || (size == 0 && total > 0))
    fail(x, "the size of a piece must be positive, but is {0}", size);
  int64_t count = total == 0 ? 1 : (total - 1) / size + 1;
  return splitInto(x, axis, count, [&](int64_t index) { return Dim(std::min(size, total - index * size)); });
}

static void requirePieces(Val x, int64_t count) {
  requireRankAtLeast(x, 1);
  if (count <= 0)
    fail(x, "the number of pieces must be positive, but is {0}", count);
}

static Vals chunks(Val x, int64_t count, Axis axis) {
  requirePieces(x, count);
  int64_t total = x.extent(axis);
  if (total == 0)
    return splitInto(x, axis, count, [](int64_t) { return Dim(0); });
  return splitEvery(x, (total - 1) / count + 1, axis);
}

static Vals sections(Val x, int64_t count, Axis axis) {
  requirePieces(x, count);
  Dim total = x.size(axis);
  return splitInto(x, axis, count, [&](int64_t index) { return (total + (count - 1 - index)) / count; });
}

static Vals splitAt(Val x, const Dims &bounds, Axis axis) {
  Vals pieces;
  Dim start = 0;
  for (const Dim &bound : bounds) {
    pieces.push_back(sliceBetween(x, axis, start, bound, 1));
    start = bound;
  }
  pieces.push_back(sliceBetween(x, axis, start, std::nullopt, 1));
  return pieces;
}

static Vals unbindAxis(Val x, Axis axis) {
  requireRankAtLeast(x, 1);
  Vals pieces = splitInto(x, axis, x.extent(axis), [](int64_t) { return Dim(1); });
  for (Val &piece : pieces)
    piece = squeeze(piece, {axis});
  return pieces;
}

static void defineSplits(OpSet &ops) {
  ops.composite("aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]")
      .overload("aten::unsafe_split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]")
      .doc("Pieces of `split_size` elements along `dim`; the last may be shorter.")
      .body(splitEvery);
  ops.composite("aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]")
      .overload("aten::unsafe_split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]")
      .overload("aten::split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]")
      .doc("Pieces of the given sizes along `dim`.")
      .body(splitBySizes);
  ops.composite("aten::chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]")
      .overload("aten::unsafe_chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]")
      .doc("At most `chunks` pieces along `dim`; the last may be shorter.")
      .body(chunks);
  ops.composite("aten::tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]")
      .doc("Exactly `sections` pieces along `dim`, whose sizes differ by at most 1.")
      .body(sections);
  ops.composite("aten::tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]")
      .doc("The pieces between the given positions along `dim`.")
      .body(splitAt);
  ops.composite("aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]")
      .doc("Each index along `dim`, without that axis.")
      .body(unbindAxis);
}

static Val diagonalOf(Val x, int64_t offset, Axis rowAxis, Axis columnAxis) {
  if (rowAxis == columnAxis)
    fail(x, "the two axes must differ, but both are {0}", rowAxis.index);
  Dim rows = x.size(rowAxis);
  Dim columns = x.size(columnAxis);
  offset = std::clamp(offset, -MaxElements, MaxElements);
  Dim firstRow = minimum(std::max<int64_t>(-offset, 0), rows);
  Dim firstColumn = minimum(std::max<int64_t>(offset, 0), columns);
  int64_t length = minimum(rows - firstRow, columns - firstColumn).constant();
  Val square = slice(slice(x, rowAxis, firstRow, length), columnAxis, firstColumn, length);
  Ints order = range(x.rank());
  llvm::erase_if(order, [&](int64_t axis) { return axis == rowAxis || axis == columnAxis; });
  order.append({rowAxis, columnAxis});
  square = permute(square, order);
  Dims sizes = square.sizes();
  sizes.pop_back();
  sizes.back() = Dim(length) * length;
  return slice(reshape(square, sizes), -1, 0, length, length + 1);
}

static Val windows(Val x, Axis axis, int64_t size, int64_t step) {
  int64_t total = withAxis(x).extent(axis);
  if (size < 0 || size > total)
    fail(x, "the size of a window must be from 0 to {0}, but is {1}", total, size);
  if (step <= 0)
    fail(x, "the step must be positive, but is {0}", step);
  if (x.rank() == 0)
    return slice(withAxis(x), 0, 0, size);
  if (size > 0)
    return window(x, axis, size, std::min(step, total));
  Dims sizes = sizesWith(x, axis, total / step + 1);
  sizes.push_back(0);
  return reshape(slice(x, axis, 0, 0), sizes);
}

void defineSlices(OpSet &ops) {
  ops.composite("aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)")
      .doc("The elements at `index` along `dim`, without that axis.")
      .body(selectAt);
  ops.composite("aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> "
                "Tensor(a)")
      .doc("Python's `start:end:step` along `dim`.")
      .body(sliceBetween);
  ops.composite("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)")
      .overload("aten::narrow_copy(Tensor self, int dim, SymInt start, SymInt length) -> Tensor")
      .doc("`length` elements from `start` along `dim`.")
      .body(narrowTo);
  defineSplits(ops);
  ops.composite("aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)")
      .doc("A diagonal of two axes, as a new last axis.")
      .body(diagonalOf);
  ops.composite("aten::unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)")
      .doc("Sliding windows along an axis, with a new last axis that runs through each.")
      .body(windows);
}

} // namespace gradus
