#include "passes/kernels/HalveProduct.h"

#include "ir/Primitives.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/SplitReduction.h"

namespace gradus {

static bool isTrained(const Value &weight) {
  return llvm::any_of(weight.uses(),
                      [](Use use) { return use.user->primitive() == Primitive::Write && use.index == 0; });
}

/// Whether one stride for each axis describes where its elements lie.
static bool hasStrides(const Value &value) {
  std::optional<Runs> runs = runsOf(value);
  std::optional<Ints> strides = runs ? runs->leadingStrides(value.type.sizes()) : std::nullopt;
  return strides && *runs == Runs(value.type.sizes(), *strides);
}

/// The summed axis to halve, or -1.
static int64_t chooseAxis(const Node &node, int64_t vectorAxis, KnownLayouts &known) {
  // More rows hide the weight's way behind their arithmetic, and a larger weight comes from memory in any case.
  constexpr int64_t MaxRows = 128, MinElements = 1 << 15, MaxElements = 1 << 22, TermsPerRow = 4;
  Value &factor = *node.input(1), &weight = baseOf(factor);
  std::optional<Layout> *layout = known.stateOf(weight);
  ArrayRef<int64_t> sizes = factor.type.sizes();
  int64_t terms = termsOf(node), columns = sizes[vectorAxis], elements = terms * columns,
          rows = product(node.output()->type.sizes()) / columns;
  if (!layout || !isFloating(factor.type.dtype()) || elements < MinElements || elements > MaxElements ||
      rows > MaxRows || terms < TermsPerRow * rows || !isTrained(weight))
    return -1;
  Ints axes = node.intsAttribute("axes");
  const auto *axis = llvm::find_if(axes, [&](int64_t summed) { return sizes[summed] == terms; });
  bool isWholeMatrix = axis != axes.end() && node.input(0)->type.sizes()[*axis] == terms &&
                       product(sizes) == elements && product(weight.type.sizes()) == elements;
  if (!isWholeMatrix || sizes.size() == MaxRank)
    return -1;
  // Each half must be one piece of memory: whole blocks, or else whole rows.
  bool isInnermost = known.strides(factor)[*axis] == 1;
  int64_t block = (*layout)->block;
  return (block ? isInnermost && terms % (2 * block) == 0 : !isInnermost) ? *axis : -1;
}

std::optional<Val> halveProduct(Val result, ArrayRef<int64_t> order, KnownLayouts &known) {
  const Node &node = *result.value()->node();
  int64_t axis = chooseAxis(node, order.back(), known);
  if (axis < 0)
    return std::nullopt;
  int64_t terms = termsOf(node);
  Val batch = result.input(0);
  // The cut could fall inside a run, as it does in an image's flattened channels, and no tile follows that.
  if (!hasStrides(*batch.value()))
    batch = copyWith(batch, withInnermost(range(batch.rank()), axis));
  auto halves = [&](Val x) { return moveAxis(window(x, axis, terms / 2, terms / 2), -1, axis + 1); };
  Val total = reduceInParts(result, {halves(batch), halves(result.input(1))}, axis, order);
  if (terms % 2 == 0)
    return total;
  // A whole converted operand would be stored if a broadcast read any of it.
  auto last = [&](Val x) {
    bool isWidened =
        x.primitive() == Primitive::Convert && isLowPrecision(x.input(0).dtype()) && x.dtype() == DType::Float;
    return widen(slice(isWidened ? x.input(0) : x, axis, terms - 1, 1));
  };
  return total + last(batch) * last(result.input(1));
}

} // namespace gradus
