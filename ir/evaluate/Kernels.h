#pragma once

#include "ir/Evaluate.h"

// The parts of `evaluate`, and what they share.

namespace gradus::reference {

using Operands = llvm::MutableArrayRef<Tensor>;

Tensor evaluateElementwise(const Node &node, Operands operands);
/// The views, `iota`, `size`, `pad` and `concat`.
Tensor evaluateMovement(const Node &node, Operands operands);
Tensor evaluateGather(const Node &node, Operands operands);
Tensor evaluateScatter(const Node &node, Operands operands);
Tensor evaluateReduce(const Node &node, Operands operands);
Tensor evaluateScan(const Node &node, Operands operands);
Tensor evaluateArgsort(const Node &node, Operands operands);
Tensor evaluateContract(const Node &node, Operands operands);

template <class... Ts> [[noreturn]] void failAt(const Node &node, const char *text, const Ts &...values) {
  throw Diagnostic(node.location, gradus::format(text, values...));
}

/// Uninitialised elements. Fails if the data have made the sizes negative or too large.
Tensor allocate(const Node &node, DType dtype, ArrayRef<int64_t> sizes);

/// Sizes as seen from one axis.
struct AxisSplit {
  int64_t outer, size, inner;

  AxisSplit(ArrayRef<int64_t> sizes, int64_t axis)
      : outer(product(sizes.take_front(axis))), size(sizes[axis]), inner(product(sizes.drop_front(axis + 1))) {}
};

/// Where the elements of an array lie in a tensor, counted in elements.
struct Placement {
  Ints strides;
  int64_t offset = 0;

  static Placement of(const Tensor &tensor) { return {rowMajorStrides(tensor.sizes())}; }
};

/// Copies an array of `sizes` between tensors of one element type.
void copyElements(ArrayRef<int64_t> sizes, const Tensor &from, const Placement &source, const Tensor &to,
                  const Placement &target);
Tensor permuted(const Tensor &x, ArrayRef<int64_t> order);
/// Repeats axes of size 1. Fails if another size differs.
Tensor expanded(const Node &node, const Tensor &x, ArrayRef<int64_t> sizes);

/// Calls `work` with an unsigned integer as wide as an element, for code that only moves bits.
template <class F> void withWord(DType dtype, F work) {
  switch (byteSize(dtype)) {
  case 1: return work(static_cast<uint8_t>(0));
  case 2: return work(static_cast<uint16_t>(0));
  case 4: return work(static_cast<uint32_t>(0));
  default: return work(static_cast<uint64_t>(0));
  }
}

} // namespace gradus::reference
