#include "passes/kernels/Strides.h"

#include "ir/Primitives.h"
#include "passes/kernels/Target.h"

namespace gradus {

int64_t Layout::span(ArrayRef<int64_t> sizes) const {
  if (enclosingSpan)
    return enclosingSpan;
  if (block)
    return sizes[blockAxis] / block * blockStride;
  int64_t span = 1;
  for (auto [size, stride] : llvm::zip(sizes, strides))
    span = std::max(span, size > 1 ? size * stride : 1);
  return product(sizes) ? span : 0;
}

bool Layout::isRowMajor(ArrayRef<int64_t> sizes) const {
  return !block && Runs(sizes, strides) == Runs(sizes, rowMajorStrides(sizes));
}

Layout blockedLayout(Ints sizes, ArrayRef<int64_t> order, int64_t block) {
  sizes[order.back()] = block;
  return {denseStrides(sizes, order), order.back(), block, product(sizes)};
}

Ints orderOf(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  Ints order = range(sizes.size()), places = order;
  llvm::erase_if(places, [&](int64_t axis) { return sizes[axis] == 1 || strides[axis] == 0; });
  Ints sorted = places;
  llvm::stable_sort(sorted, [&](int64_t a, int64_t b) { return std::abs(strides[a]) > std::abs(strides[b]); });
  for (auto [place, axis] : llvm::zip(places, sorted))
    order[place] = axis;
  return order;
}

int64_t innermostAxis(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  Ints order = orderOf(sizes, strides);
  for (int64_t axis : llvm::reverse(order))
    if (sizes[axis] > 1 && strides[axis] != 0)
      return axis;
  return -1;
}

Ints withInnermost(Ints order, int64_t axis) {
  if (axis >= 0) {
    llvm::erase(order, axis);
    order.push_back(axis);
  }
  return order;
}

Ints bufferStrides(const Type &type, ArrayRef<int64_t> strides) {
  constexpr int64_t CollidingBytes = 1024, MinRows = 16;
  Ints sizes(type.sizes()), order = orderOf(sizes, strides);
  int64_t innermost = innermostAxis(sizes, denseStrides(sizes, order)), element = byteSize(type.dtype());
  if (innermost < 0 || product(sizes) < MinRows * sizes[innermost])
    return denseStrides(sizes, order);
  int64_t &row = sizes[innermost], line = CacheLine / element;
  if (row > 4 * line)
    row = llvm::alignTo(row, line);
  if (row * element % CollidingBytes == 0)
    row += line;
  return denseStrides(sizes, order);
}

int64_t inOddLines(int64_t bytes) { return (llvm::divideCeil(bytes, CacheLine) | 1) * CacheLine; }

Ints stridesOf(const Value &value) {
  const std::optional<Ints> &strides = value.type.info().strides;
  return strides ? *strides : rowMajorStrides(value.type.sizes());
}

void setStrides(Value &value, ArrayRef<int64_t> strides) {
  TensorInfo info = value.type.info();
  info.strides.emplace();
  for (int64_t stride : strides)
    info.strides->push_back(std::abs(stride));
  value.type = value.block()->graph().intern(Type(std::move(info)));
}

Runs::Runs(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  for (auto [size, stride] : llvm::zip(sizes, strides))
    appendInner({size, stride});
}

void Runs::appendInner(Run run) {
  if (run.size == 1)
    return;
  if (!runs.empty() && runs.back().stride == run.size * run.stride)
    run.size *= runs.pop_back_val().size;
  runs.push_back(run);
}

std::optional<SmallVector<Runs::RunList>> Runs::byAxis(ArrayRef<int64_t> sizes) const {
  SmallVector<RunList> all(sizes.size());
  RunList rest = runs;
  for (size_t axis = sizes.size(); axis--;)
    for (int64_t size = sizes[axis]; size > 1;) {
      int64_t taken = rest.empty() ? 0 : std::min(size, rest.back().size);
      if (!taken || size % taken || rest.back().size % taken)
        return std::nullopt;
      all[axis].insert(all[axis].begin(), {taken, rest.back().stride});
      rest.back() = {rest.back().size / taken, rest.back().stride * taken};
      if (rest.back().size == 1)
        rest.pop_back();
      size /= taken;
    }
  return all;
}

std::optional<Runs> Runs::permuted(ArrayRef<int64_t> sizes, ArrayRef<int64_t> order) const {
  auto parts = byAxis(sizes);
  if (!parts)
    return std::nullopt;
  Runs result;
  for (int64_t axis : order)
    for (Run run : (*parts)[axis])
      result.appendInner(run);
  return result;
}

std::optional<Ints> Runs::leadingStrides(ArrayRef<int64_t> sizes) const {
  auto parts = byAxis(sizes);
  if (!parts)
    return std::nullopt;
  Ints strides;
  for (auto [size, part] : llvm::zip(sizes, *parts)) {
    // An axis that repeats each element in turn still moves through memory at the pace of its next run.
    auto moving = llvm::find_if(llvm::reverse(part), [](Run run) { return run.stride != 0; });
    strides.push_back(moving == part.rend() ? 0 : moving->stride);
    // The whole axis at that pace may reach far beyond the tensor, and later views compute with that reach.
    if (1.0 * size * strides.back() > 0x1p61)
      return std::nullopt;
  }
  return strides;
}

} // namespace gradus
