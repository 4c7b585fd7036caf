#include "passes/kernels/SplitReduction.h"

#include "ir/Primitives.h"
#include "passes/kernels/KnownLayouts.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// The elements in memory under a view.
static int64_t storedElements(const Value *operand) {
  int64_t count = product(operand->type.sizes());
  for (; isView(operand->primitive()) && operand->node()->input(0)->type.isStatic();
       operand = operand->node()->input(0))
    count = std::min(count, product(operand->node()->input(0)->type.sizes()));
  return count;
}

static Ints inParts(ArrayRef<int64_t> whole, int64_t axis, int64_t parts) {
  Ints sizes(whole);
  sizes[axis] /= parts;
  sizes.insert(sizes.begin() + axis, parts);
  return sizes;
}

/// A product's operands need strides, which parts that end inside a run of memory would take away.
static bool keepsStrides(const Node &node, int64_t axis, int64_t parts) {
  return node.primitive() != Primitive::Contract || llvm::all_of(node.inputs(), [&](const Value *operand) {
           std::optional<Runs> runs = runsOf(*operand);
           return runs && runs->leadingStrides(inParts(operand->type.sizes(), axis, parts));
         });
}

/// With parts, each thread reads only the rows that it made itself, and just the partial results pass between cores.
static int64_t countParts(const Node &node, int64_t axis, int64_t granule) {
  // Enough parts for a large machine, while writing and adding them stays a small share of the work.
  constexpr int64_t MaxParts = 64, MinElements = 1 << 14, OperandsPerPartial = 3, LongResult = 256;
  int64_t minTermsInPart = node.primitive() == Primitive::Contract ? 64 : 32;
  ArrayRef<int64_t> sizes = node.input(0)->type.sizes();
  int64_t terms = termsOf(node), operands = 0, results = product(node.output()->type.sizes());
  for (const Value *operand : node.inputs())
    operands += storedElements(operand);
  // A vector costs little to pass to every thread, and they can share out a long result instead.
  auto isVector = [&](const Value *operand) { return product(operand->type.sizes()) == terms; };
  if ((results >= LongResult && llvm::any_of(node.inputs(), isVector)) || terms < 256 || sizes[axis] % granule ||
      operands < MinElements || node.inputs().back()->type.sizes()[axis] != sizes[axis])
    return 1;
  int64_t most = std::min({MaxParts, terms / minTermsInPart, operands / results / OperandsPerPartial});
  // Threads can share out a large product's rows too, and its partial results would leave the cache.
  constexpr int64_t FewParts = 16, CachedElements = 1 << 18;
  if (node.primitive() == Primitive::Contract)
    most = std::min(most, std::max(FewParts, CachedElements / results));
  int64_t units = sizes[axis] / granule;
  // Large images are a part each, which is summed while the kernels before have left it in the cache.
  constexpr int64_t OperandsPerImageResult = 5;
  if (operands / units * sizeof(float) >= ChunkBytes && operands / results / units >= OperandsPerImageResult &&
      2 * terms / units >= minTermsInPart && keepsStrides(node, axis, units))
    return units;
  // The parts must divide the axis, and share out evenly.
  for (int64_t parts = most; parts > 1; --parts)
    if (units % parts == 0 && (parts % 2 == 0 || (units % 2 && parts >= 5)) && keepsStrides(node, axis, parts))
      return parts;
  // An axis that nothing else divides is still worth its shorter parts, however many they are.
  bool fits = units <= std::min(2 * terms / minTermsInPart, operands / results / OperandsPerPartial);
  return most >= 5 && fits ? units : 1;
}

Val reduceInParts(Val result, const Vals &operands, int64_t axis, ArrayRef<int64_t> order) {
  const Node &node = *result.value()->node();
  auto shifted = [&](int64_t other) { return other >= axis ? other + 1 : other; };
  Ints axes(llvm::map_range(node.intsAttribute("axes"), shifted)), partialOrder{axis};
  llvm::append_range(partialOrder, llvm::map_range(order, shifted));

  bool isProduct = node.primitive() == Primitive::Contract;
  Combine combine = isProduct ? Combine::Add : combineOf(node);
  Val partial = isProduct ? contract(operands[0], operands[1], axes) : reduce(operands[0], axes, combine);
  setStrides(*partial.value(), denseStrides(partial.type().sizes(), partialOrder));
  return convert(reshape(reduce(partial, {axis}, combine), result.sizes()), result.dtype());
}

std::optional<Val> splitReduction(Val result, int64_t axis, ArrayRef<int64_t> order, int64_t granule) {
  const Node &node = *result.value()->node();
  int64_t parts = llvm::is_contained(node.intsAttribute("axes"), axis) ? countParts(node, axis, granule) : 1;
  if (parts <= 1 || result.rank() == MaxRank)
    return std::nullopt;

  auto split = [&](Val x) { return reshape(x, toDims(inParts(x.type().sizes(), axis, parts))); };
  Vals operands = node.primitive() == Primitive::Contract ? Vals{split(result.input(0)), split(result.input(1))}
                                                          : Vals{split(widen(result.input(0)))};
  return reduceInParts(result, operands, axis, order);
}

} // namespace gradus
