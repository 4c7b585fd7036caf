#include "ir/Operator.h"
#include "ir/ops/training/Updates.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace gradus {
namespace {

/// The node that made the storage of `value`, if that surely is a temporary.
const Node *temporaryBehind(const Value *value) {
  const Node *node = value->node();
  if (!node || !node->kind().starts_with("aten::"))
    return nullptr;
  const Operator *op = operatorFor(*node);
  if (!op || op->schema.results.size() <= value->index() ||
      llvm::any_of(node->inputs(), [](const Value *input) { return input->type.is(Type::Kind::Dict); }))
    return nullptr;
  const Parameter &result = op->schema.results[value->index()];
  return result.type.is(Type::Kind::Tensor) && !result.isAliased && !result.isWritten ? node : nullptr;
}

bool isStoredInto(const Use &use, const Value *target) {
  StringRef kind = use.user->kind();
  return (kind == "gradus::write" || kind == "aten::copy_") && use.index == 1 && use.user->input(0) == target;
}

/// Directly, or through the `select` that predicates an update.
bool isWrittenBack(const Value *result, const Value *target) {
  return llvm::any_of(result->uses(), [&](const Use &use) {
    if (use.user->kind() != "gradus::select" || use.user->outputs().size() != 1)
      return isStoredInto(use, target);
    return llvm::any_of(use.user->output()->uses(), [&](const Use &next) { return isStoredInto(next, target); });
  });
}

bool isConstantTrue(const Value *value) {
  const Literal *literal =
      value->node() && value->node()->kind() == "prim::Constant" ? value->node()->attribute("value") : nullptr;
  return literal && literal->scalar() && literal->scalar()->toBool();
}

Error verifyWrittenBack(const Node &node) {
  for (auto [result, target] : llvm::zip(node.outputs(), node.inputs()))
    if (!isWrittenBack(result, target))
      return errorAt(node.location,
                     "{0}: an update must be in place, but its result is not written back to %{1}; use {0}_",
                     node.kind(), target->name);
  return Error::success();
}

Error verifyInPlace(const Node &node, const Schema &schema) {
  bool hasMaster = false;
  for (auto [parameter, input] : llvm::zip(schema.arguments, node.inputs())) {
    if (const Node *maker = parameter.isWritten ? temporaryBehind(input) : nullptr)
      return errorAt(node.location,
                     "{0}: an update must be in place, but `{1}` is %{2}, a temporary that {3} made; pass the graph's "
                     "input or attribute",
                     node.kind(), parameter.name, input->name, maker->kind());
    if (parameter.name == "master")
      hasMaster = !input->type.is(Type::Kind::None);
    if (parameter.name == "multi_precision" && isConstantTrue(input) && !hasMaster)
      return errorAt(node.location, "{0}: multi_precision needs a master, but that is None", node.kind());
  }
  return Error::success();
}

} // namespace

const Operator *operatorFor(const Node &node) {
  return resolveOverload(node.kind(), llvm::map_to_vector(node.inputs(), [](const Value *x) { return x->type; }));
}

Error verifyUpdate(const Node &node) {
  StringRef kind = node.kind();
  if (kind == "gradus::sgd" || kind == "gradus::momentum_sgd" || kind == "gradus::sparse_sgd")
    return verifyWrittenBack(node);
  const Operator *op = kind.ends_with("_") ? operatorFor(node) : nullptr;
  return op ? verifyInPlace(node, op->schema) : Error::success();
}

} // namespace gradus
