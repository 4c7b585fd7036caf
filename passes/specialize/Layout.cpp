#include "passes/specialize/Layout.h"

#include "ir/Primitives.h"

namespace gradus::partial {
namespace {

Ints sizesOf(const Type &type) {
  Ints sizes(type.sizes());
  std::replace(sizes.begin(), sizes.end(), Dynamic, int64_t{2});
  return sizes;
}

Ints orderOf(MemoryFormat format, int64_t rank) {
  Ints order = range(rank);
  if ((format == MemoryFormat::ChannelsLast && rank == 4) || (format == MemoryFormat::ChannelsLast3d && rank == 5))
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// Each run of axes that is contiguous in `from` must be split into whole axes of the result.
std::optional<Ints> reshapedStrides(const Layout &from, ArrayRef<int64_t> sizes) {
  if (from.has(MemoryFormat::Contiguous))
    return denseStrides(sizes, range(sizes.size()));
  struct Run {
    int64_t count, stride;
  };
  SmallVector<Run> runs;
  for (auto [size, stride] : llvm::zip(from.sizes, from.strides)) {
    if (size != 1 && !runs.empty() && runs.back().stride == size * stride)
      runs.back() = {runs.back().count * size, stride};
    else if (size != 1)
      runs.push_back({size, stride});
  }
  Ints strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis--;) {
    if (sizes[axis] == 1)
      continue;
    if (runs.empty() || sizes[axis] == 0 || runs.back().count % sizes[axis] != 0)
      return std::nullopt;
    strides[axis] = runs.back().stride;
    runs.back() = {runs.back().count / sizes[axis], runs.back().stride * sizes[axis]};
    if (runs.back().count == 1)
      runs.pop_back();
  }
  return strides;
}

} // namespace

Layout Layout::dense(const Type &type, ArrayRef<int64_t> order) {
  Ints sizes = sizesOf(type);
  return {sizes, denseStrides(sizes, order)};
}

Layout Layout::dense(const Type &type, MemoryFormat format) { return dense(type, orderOf(format, type.rank())); }

Ints Layout::order() const {
  Ints order = range(sizes.size()), movable;
  for (int64_t axis : order)
    if (sizes[axis] > 1 && strides[axis] != 0)
      movable.push_back(axis);
  Ints sorted = movable;
  llvm::sort(sorted, [&](int64_t a, int64_t b) { return std::pair(strides[b], a) < std::pair(strides[a], b); });
  for (auto [place, axis] : llvm::zip(movable, sorted))
    order[place] = axis;
  return order;
}

bool Layout::has(MemoryFormat format) const {
  if (format == MemoryFormat::Preserve || llvm::is_contained(sizes, 0))
    return true;
  Ints wanted = denseStrides(sizes, orderOf(format, sizes.size()));
  return llvm::all_of(range(sizes.size()),
                      [&](int64_t axis) { return sizes[axis] == 1 || strides[axis] == wanted[axis]; });
}

bool Layout::overlaps() const {
  return !llvm::is_contained(sizes, 0) &&
         llvm::any_of(range(sizes.size()), [&](int64_t axis) { return sizes[axis] > 1 && strides[axis] == 0; });
}

std::optional<Layout> Layout::after(const Node &view) const {
  Layout next{sizesOf(view.output()->type), strides, offset};
  switch (view.primitive()) {
  case Primitive::Reshape: {
    std::optional<Ints> found = reshapedStrides(*this, next.sizes);
    if (!found)
      return std::nullopt;
    next.strides = *found;
    return next;
  }
  case Primitive::Permute:
    for (auto [stride, axis] : llvm::zip(next.strides, view.intsAttribute("order")))
      stride = strides[axis];
    return next;
  case Primitive::Expand:
    for (auto [stride, from, to] : llvm::zip(next.strides, sizes, next.sizes))
      stride = from == 1 && to != 1 ? 0 : stride;
    return next;
  case Primitive::Slice: {
    int64_t axis = view.intAttribute("axis");
    if (next.sizes[axis] > 0)
      next.offset += std::max<int64_t>(view.intAttribute("start"), 0) * strides[axis];
    if (next.sizes[axis] > 1)
      next.strides[axis] *= view.intAttribute("step");
    return next;
  }
  case Primitive::Window: {
    int64_t axis = view.intAttribute("axis");
    next.strides.push_back(strides[axis] * (next.sizes.back() > 1 ? view.intAttribute("dilation") : 1));
    if (next.sizes[axis] > 1)
      next.strides[axis] *= view.intAttribute("step");
    return next;
  }
  default: return std::nullopt;
  }
}

} // namespace gradus::partial
