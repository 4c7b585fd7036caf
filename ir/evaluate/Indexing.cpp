#include "ir/evaluate/Kernels.h"
#include "ir/evaluate/Wide.h"

namespace gradus::reference {
namespace {

/// The sizes of `x`, with that of `index` along `axis`.
Ints indexedSizes(const Tensor &x, const Tensor &index, int64_t axis) {
  Ints sizes(x.sizes());
  sizes[axis] = index.sizes()[axis];
  return sizes;
}

/// Calls `visit(position in index, position in x)` for each index in order. `index` has the sizes of `indexedSizes`.
template <class F> void forEachIndex(const Tensor &x, const Tensor &index, int64_t axis, F visit) {
  if (index.numel() == 0)
    return;
  auto [outer, count, inner] = AxisSplit(index.sizes(), axis);
  int64_t size = x.sizes()[axis], position = 0;
  const int64_t *indices = index.dataAs<int64_t>();
  for (int64_t o = 0; o < outer; ++o)
    for (int64_t k = 0; k < count; ++k)
      for (int64_t i = 0; i < inner; ++i, ++position)
        visit(position, (o * size + std::clamp<int64_t>(indices[position], 0, size - 1)) * inner + i);
}

} // namespace

Tensor evaluateGather(const Node &node, Operands operands) {
  int64_t axis = node.intAttribute("axis");
  const Tensor &x = operands[0];
  Tensor index = expanded(node, operands[1], indexedSizes(x, operands[1], axis));
  if (x.sizes()[axis] == 0)
    return Tensor::full(x.dtype(), index.sizes(), 0);
  Tensor result(x.dtype(), index.sizes());
  withWord(x.dtype(), [&]<class Word>(Word) {
    forEachIndex(x, index, axis, [&](int64_t to, int64_t from) { result.dataAs<Word>()[to] = x.dataAs<Word>()[from]; });
  });
  return result;
}

Tensor evaluateScatter(const Node &node, Operands operands) {
  int64_t axis = node.intAttribute("axis");
  const Tensor &x = operands[0];
  Tensor index = expanded(node, operands[1], indexedSizes(x, operands[1], axis));
  Tensor updates = expanded(node, operands[2], index.sizes());
  if (x.sizes()[axis] == 0)
    return x;
  Tensor result = x.isExclusive() ? x : x.clone();
  Combine combine = combineOf(node);
  if (combine == Combine::Set) {
    withWord(x.dtype(), [&]<class Word>(Word) {
      forEachIndex(x, index, axis,
                   [&](int64_t from, int64_t to) { result.dataAs<Word>()[to] = updates.dataAs<Word>()[from]; });
    });
    return result;
  }
  withWide(x.dtype(), [&]<class Wide>(Wide) {
    std::vector<Wide> values = loadAll<Wide>(updates);
    forEachIndex(x, index, axis, [&](int64_t from, int64_t to) {
      Wide element;
      load(result, to, llvm::MutableArrayRef<Wide>(element));
      element = combined(combine, element, values[from]);
      store(ArrayRef<Wide>(element), result, to);
    });
  });
  return result;
}

} // namespace gradus::reference
