#include "passes/kernels/SplitReduction.h"

#include "ir/Primitives.h"
#include "passes/kernels/Strides.h"

namespace gradus {

static int64_t countParts(const Node &node, int64_t axis) {
  // Enough parts for a large machine, while writing and adding them stays a small share of the work.
  constexpr int64_t MaxParts = 64, MaxPartialElements = 1 << 18, MinElements = 1 << 14;
  bool isProduct = node.primitive() == Primitive::Contract;
  int64_t minTermsInPart = isProduct ? 256 : 32, minTerms = 8 * minTermsInPart;
  ArrayRef<int64_t> sizes = node.input(0)->type.sizes();
  int64_t terms = 1, results = product(node.output()->type.sizes());
  for (int64_t reduced : node.intsAttribute("axes"))
    terms *= sizes[reduced];
  if (terms < minTerms || terms < MinElements / results || node.inputs().back()->type.sizes()[axis] != sizes[axis])
    return 1;
  int64_t parts = std::min({MaxParts, terms / minTermsInPart, MaxPartialElements / results});
  while (parts > 1 && sizes[axis] % parts)
    --parts;
  return parts;
}

std::optional<Val> splitReduction(Val result, int64_t axis, ArrayRef<int64_t> order) {
  const Node &node = *result.value()->node();
  Ints axes = node.intsAttribute("axes");
  int64_t parts = llvm::is_contained(axes, axis) ? countParts(node, axis) : 1;
  if (parts <= 1 || result.rank() == MaxRank)
    return std::nullopt;

  auto inParts = [&](Val x) {
    Dims sizes = x.sizes();
    sizes[axis] = sizes[axis] / parts;
    sizes.insert(sizes.begin() + axis, parts);
    return reshape(x, sizes);
  };
  auto shifted = [&](int64_t other) { return other >= axis ? other + 1 : other; };
  llvm::transform(axes, axes.begin(), shifted);
  Ints partialOrder{axis};
  llvm::append_range(partialOrder, llvm::map_range(order, shifted));

  bool isProduct = node.primitive() == Primitive::Contract;
  Combine combine = isProduct ? Combine::Add : combineOf(node);
  Val first = inParts(isProduct ? result.input(0) : widen(result.input(0)));
  Val partial = isProduct ? contract(first, inParts(result.input(1)), axes) : reduce(first, axes, combine);
  setStrides(*partial.value(), denseStrides(partial.type().sizes(), partialOrder));
  return convert(reshape(reduce(partial, {axis}, combine), result.sizes()), result.dtype());
}

} // namespace gradus
