#include "passes/ranks/Split.h"

#include "ir/Primitives.h"
#include "ir/ops/nn/FunctionKinds.h"

namespace gradus {

bool hasSplitRules(const Node &function) { return isConvolution(function) || isAttention(function); }

/// `split` for each operand but those that are broadcast along its axis.
static OperandSplits unlessBroadcast(const Node &node, Split split) {
  OperandSplits splits;
  for (const Value *input : node.inputs())
    splits.push_back(input->type.sizes()[split.axis] == 1 ? std::nullopt : std::optional(split));
  return splits;
}

bool SplitRules::fits(const Type &type, Split split) const {
  return split.axis < type.rank() && !llvm::is_contained(type.sizes(), 0) && type.sizes()[split.axis] != Dynamic &&
         type.sizes()[split.axis] % (rows * split.inner) == 0;
}

std::optional<Split> SplitRules::reshaped(Split split, const Type &from, const Type &to) const {
  // The rows keep their distance from either end of the shape. The count starts at an end whose sizes are static.
  ArrayRef<int64_t> before = from.sizes().take_front(split.axis), after = from.sizes().drop_front(split.axis + 1);
  bool isFromBack = !llvm::is_contained(after, Dynamic);
  if (!isFromBack && llvm::is_contained(before, Dynamic))
    return std::nullopt;
  int64_t outer = from.sizes()[split.axis] / (rows * split.inner);
  int64_t distance = isFromBack ? product(after) * split.inner : product(before) * outer;
  for (int64_t passed : range(to.rank())) {
    int64_t axis = isFromBack ? to.rank() - 1 - passed : passed, size = to.sizes()[axis];
    if (size <= 0 || distance == 0)
      break;
    if (size % (rows * distance) == 0)
      return Split{axis, isFromBack ? distance : size / (rows * distance)};
    if (distance % size != 0)
      break;
    distance /= size;
  }
  return std::nullopt;
}

std::optional<OperandSplits> SplitRules::checked(const Node &node, OperandSplits splits) const {
  // Sizes that the data decide are the last operands.
  splits.resize(node.inputs().size());
  for (auto [input, split] : llvm::zip(node.inputs(), splits))
    if (split && !fits(input->type, *split))
      return std::nullopt;
  return splits;
}

std::optional<Split> SplitRules::ofResult(const Node &node, unsigned operand, Split split) const {
  std::optional<Split> result = split;
  if (node.primitive() == Primitive::Reshape)
    result = reshaped(split, node.input(0)->type, node.output()->type);
  if (node.primitive() == Primitive::Permute)
    result = Split{inverseOrder(node.intsAttribute("order"))[split.axis], split.inner};
  std::optional<OperandSplits> read = result ? ofOperands(node, *result) : std::nullopt;
  return read && (*read)[operand] == split ? result : std::nullopt;
}

std::optional<OperandSplits> SplitRules::ofOperands(const Node &node, Split result) const {
  if (!fits(node.output()->type, result))
    return std::nullopt;
  auto only = [&](bool isKeptApart, OperandSplits splits) {
    return isKeptApart ? checked(node, std::move(splits)) : std::nullopt;
  };
  auto isAlong = [&] { return node.intAttribute("axis") == result.axis; };
  OperandSplits alike(node.inputs().size(), result);
  switch (node.primitive()) {
  case Primitive::None:
    if (isAttention(node))
      return only(result.axis == 0, alike);
    return only(isConvolution(node) && !isWeightGradient(node) && result.axis == 0, {result});
  case Primitive::Reshape: {
    std::optional<Split> source = reshaped(result, node.output()->type, node.input(0)->type);
    return only(source.has_value(), {source});
  }
  case Primitive::Permute: return checked(node, {Split{node.intsAttribute("order")[result.axis], result.inner}});
  case Primitive::Expand:
    return checked(node, {node.input(0)->type.sizes()[result.axis] == 1 ? std::nullopt : std::optional(result)});
  case Primitive::Slice:
  case Primitive::Pad:
    return only(!isAlong() || (node.inputs().size() == 1 && node.intAttribute("step") == 1 &&
                               node.intAttribute("start") % (rows * result.inner) == 0),
                {result});
  case Primitive::Window: return only(!isAlong(), {result});
  case Primitive::Gather: return checked(node, {isAlong() ? std::nullopt : std::optional(result), result});
  case Primitive::Scatter:
  case Primitive::Scan:
  case Primitive::Argsort: return only(!isAlong(), alike);
  case Primitive::Contract: return checked(node, unlessBroadcast(node, result));
  case Primitive::Concat:
  case Primitive::Reduce: return checked(node, alike);
  default: return only(isElementwise(node.primitive()), alike);
  }
}

std::optional<OperandSplits> SplitRules::ofTerms(const Node &node, unsigned operand, Split split) const {
  if (isWeightGradient(node) && split.axis == 0)
    return checked(node, {split, split});
  if ((node.primitive() == Primitive::Reduce || node.primitive() == Primitive::Contract) &&
      llvm::is_contained(node.intsAttribute("axes"), split.axis))
    return checked(node, unlessBroadcast(node, split));
  if (node.primitive() == Primitive::Scatter && operand > 0 && node.intAttribute("axis") == split.axis &&
      combineOf(node) == Combine::Add && isFloating(node.output()->type.dtype()))
    return checked(node, {std::nullopt, split, split});
  return std::nullopt;
}

} // namespace gradus
