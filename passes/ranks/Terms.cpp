#include "passes/ranks/Terms.h"

#include "ir/Primitives.h"

namespace gradus {

static bool isFloat(const Value *value) { return isFloating(value->type.dtype()); }

/// Whether a node is linear in its floating operands together or, for a product or a quotient, in one of them. `Half`
/// does not count, since the sum must overflow just where it does in one process.
static bool isLinear(const Node &node) {
  using enum Primitive;
  auto isHalf = [](const Value *value) { return value->type.dtype() == DType::Half; };
  if (node.outputs().size() != 1 || !isFloat(node.output()) || isHalf(node.output()) ||
      llvm::any_of(node.inputs(), isHalf))
    return false;
  if (node.primitive() == Reduce || node.primitive() == Scatter)
    return combineOf(node) == Combine::Add;
  if (node.primitive() == Pad)
    return !node.attribute("fill")->scalar()->toBool();
  return llvm::is_contained({Neg, Convert, Copy, Add, Sub, Mul, Div, Select, Reshape, Permute, Slice, Concat},
                            node.primitive());
}

TermRules::TermRules(ArrayRef<const Value *> sums) {
  SmallVector<const Node *> pending;
  for (const Value *sum : sums)
    for (Use use : sum->uses())
      pending.push_back(use.user);
  while (!pending.empty()) {
    const Node *node = pending.pop_back_val();
    if (!isLinear(*node) || !accumulated.insert(node).second)
      continue;
    for (const Value *input : node->inputs())
      if (input->node() && input->uses().size() == 1)
        pending.push_back(input->node());
  }
}

std::optional<SmallVector<bool>> TermRules::operandsTaken(const Node &node, ArrayRef<bool> isTerm) const {
  if (!llvm::is_contained(isTerm, true) || !isLinear(node))
    return std::nullopt;
  SmallVector<bool> taken(llvm::map_range(node.inputs(), isFloat));
  Primitive primitive = node.primitive();
  if (!isAccumulated(node)) {
    // The parts of a weight's gradient are added up first. A term with another reader is reduced anyway.
    bool savesTraffic = primitive == Primitive::Reshape || primitive == Primitive::Permute ||
                        (primitive == Primitive::Add && isTerm[0] && isTerm[1]);
    for (auto [input, isOwnTerm] : llvm::zip(node.inputs(), isTerm))
      savesTraffic &= !isOwnTerm || input->uses().size() == 1;
    return savesTraffic ? std::optional(taken) : std::nullopt;
  }
  if (primitive == Primitive::Div && !isTerm[0])
    return std::nullopt;
  if (primitive == Primitive::Mul || primitive == Primitive::Div)
    taken = {isTerm[0], !isTerm[0]};
  return taken;
}

} // namespace gradus
