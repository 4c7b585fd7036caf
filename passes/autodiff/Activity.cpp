#include "passes/autodiff/Activity.h"

#include "ir/Operator.h"

namespace gradus::differentiation {
namespace {

/// The values that the gradient of `value` may flow to.
SmallVector<Value *> sourcesOf(const Value &value) {
  const Node *node = value.node() ? value.node() : value.block()->parent();
  if (!node || node->op()->differentiability == Differentiability::NotNeeded)
    return {};
  if (node->primitive() == Primitive::Loop) {
    unsigned carried = value.node() ? value.index() : value.index() - 1;
    return {node->input(carried + 2), node->blocks()[0]->results()[carried + 1]};
  }
  if (node->blocks().empty())
    return SmallVector<Value *>(node->inputs());
  SmallVector<Value *> yielded;
  for (const Block *block : node->blocks())
    yielded.push_back(block->results()[value.index()]);
  return yielded;
}

} // namespace

ValueSet findActiveValues(ArrayRef<Value *> parameters, Value *loss) {
  // Back from the loss, noting the way; then forward from the parameters along those ways.
  llvm::DenseMap<const Value *, SmallVector<const Value *, 2>> consumers;
  consumers[loss];
  SmallVector<const Value *> pending{loss};
  while (!pending.empty()) {
    const Value *value = pending.pop_back_val();
    for (const Value *source : sourcesOf(*value)) {
      if (!isFloating(source->type.dtype()))
        continue;
      auto [entry, isNew] = consumers.try_emplace(source);
      entry->second.push_back(value);
      if (isNew)
        pending.push_back(source);
    }
  }

  ValueSet active;
  llvm::append_range(pending, parameters);
  while (!pending.empty()) {
    auto entry = consumers.find(pending.pop_back_val());
    if (entry != consumers.end() && active.insert(entry->first).second)
      llvm::append_range(pending, entry->second);
  }
  return active;
}

} // namespace gradus::differentiation
