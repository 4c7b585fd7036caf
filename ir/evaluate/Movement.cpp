#include "ir/evaluate/Kernels.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

namespace gradus::reference {
namespace {

struct CopyAxis {
  int64_t size, sourceStride, targetStride;
};

template <class Word> void copyAxes(ArrayRef<CopyAxis> axes, const Word *from, Word *to) {
  auto [size, sourceStride, targetStride] = axes.front();
  if (axes.size() > 1) {
    for (int64_t i = 0; i < size; ++i)
      copyAxes(axes.drop_front(), from + i * sourceStride, to + i * targetStride);
  } else if (sourceStride == 1 && targetStride == 1) {
    std::copy_n(from, size, to);
  } else {
    for (int64_t i = 0; i < size; ++i)
      to[i * targetStride] = from[i * sourceStride];
  }
}

/// Reads `SymInt` attributes, in the order of the schema: each None stands for the next operand.
class SizeReader {
public:
  SizeReader(const Node &node, ArrayRef<Tensor> operands) : node(node), operands(operands) {}

  int64_t one(StringRef name) { return read(*node.attribute(name)); }
  Ints list(StringRef name) {
    Ints values;
    for (const Literal &item : node.attribute(name)->sequence()->items)
      values.push_back(read(item));
    return values;
  }

private:
  int64_t read(const Literal &literal) {
    if (!literal.isNone())
      return literal.scalar()->toInt();
    int64_t value = operands.front().get(0).toInt();
    operands = operands.drop_front();
    return value;
  }

  const Node &node;
  ArrayRef<Tensor> operands;
};

Tensor copyOut(const Tensor &x, const Placement &source, Tensor result) {
  copyElements(result.sizes(), x, source, result, Placement::of(result));
  return result;
}

/// The elements `start + i * step` of `whole` along `axis`, for i below `count`.
Placement placeRange(const Node &node, const Tensor &whole, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Placement place = Placement::of(whole);
  if (count == 0)
    return place;
  int64_t size = whole.sizes()[axis];
  int64_t last = llvm::checkedMulAdd(count - 1, step, start).value_or(-1);
  if (start < 0 || start >= size || last < 0 || last >= size) {
    if (count == 1)
      failAt(node, "index {0} is out of range for an axis of size {1}", start, size);
    failAt(node, "{0} elements from index {1} in steps of {2} do not fit an axis of size {3}", count, start, step,
           size);
  }
  place.offset = start * place.strides[axis];
  place.strides[axis] *= count > 1 ? step : 1;
  return place;
}

Ints withSize(const Tensor &x, int64_t axis, int64_t size) {
  Ints sizes(x.sizes());
  sizes[axis] = size;
  return sizes;
}

Tensor reshape(const Node &node, const Tensor &x, ArrayRef<int64_t> sizes) {
  if (checkedProduct(sizes) != x.numel())
    failAt(node, "a tensor of sizes {0} cannot take the sizes {1}", toString(x.sizes()), toString(sizes));
  return x.reshaped(sizes);
}

Tensor slice(const Node &node, const Tensor &x, SizeReader reader) {
  int64_t axis = node.intAttribute("axis"), start = reader.one("start"), size = reader.one("size");
  Tensor result = allocate(node, x.dtype(), withSize(x, axis, size));
  return copyOut(x, placeRange(node, x, axis, start, size, node.intAttribute("step")), result);
}

Tensor pad(const Node &node, const Tensor &x, SizeReader reader) {
  int64_t axis = node.intAttribute("axis"), start = reader.one("start"), size = reader.one("size");
  Tensor result = allocate(node, x.dtype(), withSize(x, axis, size));
  Placement target = placeRange(node, result, axis, start, x.sizes()[axis], node.intAttribute("step"));
  copyOut(Tensor::full(x.dtype(), {}, *node.attribute("fill")->scalar()), {Ints(x.rank(), 0)}, result);
  copyElements(x.sizes(), x, Placement::of(x), result, target);
  return result;
}

Tensor window(const Node &node, const Tensor &x) {
  int64_t axis = node.intAttribute("axis"), size = node.intAttribute("size");
  int64_t step = node.intAttribute("step"), dilation = node.intAttribute("dilation");
  int64_t span = (size - 1) * dilation + 1, length = x.sizes()[axis];
  if (span > length)
    failAt(node, "a window of {0} elements does not fit an axis of size {1}", span, length);
  Ints sizes = withSize(x, axis, (length - span) / step + 1);
  sizes.push_back(size);
  Placement source = Placement::of(x);
  source.strides.push_back(source.strides[axis] * std::min(dilation, length));
  source.strides[axis] *= std::min(step, length);
  return copyOut(x, source, allocate(node, x.dtype(), sizes));
}

Tensor iota(const Node &node, int64_t size) {
  Tensor result = allocate(node, DType::Long, {size});
  std::iota(result.dataAs<int64_t>(), result.dataAs<int64_t>() + size, int64_t{0});
  return result;
}

Tensor concat(const Node &node, ArrayRef<Tensor> parts) {
  int64_t axis = node.intAttribute("axis"), total = 0;
  for (const Tensor &part : parts) {
    if (withSize(part, axis, 0) != withSize(parts[0], axis, 0))
      failAt(node, "the sizes {0} and {1} cannot be joined along axis {2}", toString(parts[0].sizes()),
             toString(part.sizes()), axis);
    total += part.sizes()[axis];
  }
  Tensor result = allocate(node, parts[0].dtype(), withSize(parts[0], axis, total));
  Placement target = Placement::of(result);
  for (const Tensor &part : parts) {
    copyElements(part.sizes(), part, Placement::of(part), result, target);
    target.offset += part.sizes()[axis] * target.strides[axis];
  }
  return result;
}

} // namespace

void copyElements(ArrayRef<int64_t> sizes, const Tensor &from, const Placement &source, const Tensor &to,
                  const Placement &target) {
  if (llvm::is_contained(sizes, 0))
    return;
  // Axes that run on from one another in both tensors become one, so that the innermost loop is long.
  SmallVector<CopyAxis, 8> axes;
  for (auto [size, sourceStride, targetStride] : llvm::zip(sizes, source.strides, target.strides)) {
    if (size == 1)
      continue;
    if (!axes.empty() && axes.back().sourceStride == size * sourceStride &&
        axes.back().targetStride == size * targetStride)
      axes.back() = {axes.back().size * size, sourceStride, targetStride};
    else
      axes.push_back({size, sourceStride, targetStride});
  }
  if (axes.empty())
    axes.push_back({1, 1, 1});
  withWord(to.dtype(), [&]<class Word>(Word) {
    copyAxes<Word>(axes, from.dataAs<Word>() + source.offset, to.dataAs<Word>() + target.offset);
  });
}

Tensor permuted(const Tensor &x, ArrayRef<int64_t> order) {
  Ints strides = rowMajorStrides(x.sizes()), sizes, movedAxes;
  Placement source;
  for (int64_t axis : order) {
    sizes.push_back(x.sizes()[axis]);
    source.strides.push_back(strides[axis]);
    if (sizes.back() != 1)
      movedAxes.push_back(axis);
  }
  return llvm::is_sorted(movedAxes) ? x.reshaped(sizes) : copyOut(x, source, Tensor(x.dtype(), sizes));
}

Tensor expanded(const Node &node, const Tensor &x, ArrayRef<int64_t> sizes) {
  if (x.sizes() == sizes)
    return x;
  Placement source = Placement::of(x);
  for (auto [have, want, stride] : llvm::zip(x.sizes(), sizes, source.strides)) {
    if (have == 1)
      stride = 0;
    else if (have != want)
      failAt(node, "the sizes {0} do not broadcast to {1}", toString(x.sizes()), toString(sizes));
  }
  return copyOut(x, source, allocate(node, x.dtype(), sizes));
}

Tensor evaluateMovement(const Node &node, Operands operands) {
  if (node.primitive() == Primitive::Iota)
    return iota(node, SizeReader(node, operands).one("size"));
  const Tensor &x = operands[0];
  SizeReader reader(node, operands.drop_front());
  switch (node.primitive()) {
  case Primitive::Reshape: return reshape(node, x, reader.list("sizes"));
  case Primitive::Permute: return permuted(x, node.intsAttribute("order"));
  case Primitive::Expand: return expanded(node, x, reader.list("sizes"));
  case Primitive::Slice: return slice(node, x, reader);
  case Primitive::Window: return window(node, x);
  case Primitive::Size: return Tensor::full(DType::Long, {}, x.sizes()[node.intAttribute("axis")]);
  case Primitive::Pad: return pad(node, x, reader);
  case Primitive::Concat: return concat(node, operands);
  default: failAt(node, "{0} is not a primitive that computes a tensor", node.kind());
  }
}

} // namespace gradus::reference
