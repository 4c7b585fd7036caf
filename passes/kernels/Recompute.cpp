#include "passes/kernels/Recompute.h"

#include "passes/kernels/KnownLayouts.h"
#include "passes/kernels/NodeKinds.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallPtrSet.h"

namespace gradus {
namespace {

/// A shallow product, and what follows from it alone, element by element.
struct Gradient {
  llvm::SmallSetVector<Value *, 8> values; ///< In the order of the graph.
  SmallVector<Node *, 2> totals;           ///< The reductions of those to one element.
};

/// Whether multiplying again costs less than a round trip of the result through main memory.
bool isShallow(const Node &node, const Target &target) {
  if (node.primitive() != Primitive::Contract)
    return false;
  DType dtype = node.input(0)->type.dtype();
  return 2 * termsOf(node) <= target.lanes(dtype) * byteSize(dtype);
}

bool isUniform(Value *value) { return product(baseOf(*value).type.sizes()) == 1; }

std::vector<Gradient> findGradients(Block &body, const Target &target) {
  std::vector<Gradient> gradients;
  llvm::DenseMap<const Value *, size_t> owners;
  for (Node &node : llvm::make_filter_range(body.nodes(), isCompilable)) {
    if (isShallow(node, target)) {
      owners[node.output()] = gradients.size();
      gradients.emplace_back().values.insert(node.output());
      continue;
    }
    const auto *source = llvm::find_if(node.inputs(), [&](const Value *input) { return owners.contains(input); });
    if (source == node.inputs().end())
      continue;
    size_t owner = owners[*source];
    Gradient &gradient = gradients[owner];
    auto isOwn = [&](Value *input) { return gradient.values.contains(input) || isUniform(input); };
    if (node.primitive() == Primitive::Reduce && product(node.output()->type.sizes()) == 1) {
      gradient.totals.push_back(&node);
    } else if (keepsElements(node.primitive()) && llvm::all_of(node.inputs(), isOwn)) {
      owners[node.output()] = owner;
      gradient.values.insert(node.output());
    }
  }
  std::erase_if(gradients, [](const Gradient &gradient) { return gradient.totals.empty(); });
  return gradients;
}

/// Keeps only the values that the totals need. Gives whether those have other readers, all of them updates.
bool narrowToSummed(Gradient &gradient, const KnownLayouts &known) {
  llvm::SmallPtrSet<const Node *, 8> summing(gradient.totals.begin(), gradient.totals.end());
  auto isSumming = [&](Use use) { return summing.contains(use.user); };
  bool isUpdated = false;
  for (const Value *value : llvm::reverse(gradient.values)) {
    if (llvm::none_of(value->uses(), isSumming))
      continue;
    summing.insert(value->node());
    for (Use use : llvm::make_filter_range(value->uses(), std::not_fn(isSumming))) {
      if (use.user->outputs().size() != 1 || !known.leadsToWeight(*use.user->output()))
        return false;
      isUpdated = true;
    }
  }
  gradient.values.remove_if([&](const Value *value) { return !summing.contains(value->node()); });
  return isUpdated;
}

} // namespace

void recomputeShallowGradients(Block &body, const Target &target, StateLayouts &state) {
  // Fewer would wait in the last cache.
  constexpr int64_t MinElements = 4 << 20;
  std::vector<Gradient> gradients = findGradients(body, target);
  if (gradients.empty())
    return;
  KnownLayouts known(body, state);
  llvm::DenseMap<const Value *, const Gradient *> owners;
  int64_t elements = 0;
  for (Gradient &gradient : gradients)
    if (narrowToSummed(gradient, known)) {
      elements += product(gradient.values.front()->type.sizes());
      for (const Value *value : gradient.values)
        owners[value] = &gradient;
    }
  if (elements < MinElements)
    return;

  // The second product stands where the update does, so that the backward pass keeps its order.
  ValueMap copies;
  for (Node &node : body.nodes())
    for (auto [index, input] : llvm::enumerate(node.inputs())) {
      const Gradient *gradient = owners.lookup(input);
      if (!gradient || owners.contains(node.output()) || llvm::is_contained(gradient->totals, &node))
        continue;
      for (const auto *next = gradient->values.begin(); !copies.contains(input); ++next)
        if (!copies.contains(*next))
          body.insertCopy(*(*next)->node(), copies, &node);
      node.setInput(index, copies[input]);
    }
}

} // namespace gradus
