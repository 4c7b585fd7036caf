#include "passes/kernels/Readiness.h"

#include "passes/kernels/NodeKinds.h"

#include "llvm/ADT/SetVector.h"

namespace gradus {

Readiness::Readiness(ArrayRef<Node *> nodes) {
  int reductions = 0;
  for (const Node *node : nodes) {
    int time = isReduction(*node) ? ++reductions : 0;
    for (const Value *input : node->inputs())
      time = std::max(time, times.lookup(input->node()));
    times[node] = time;
  }
}

bool Readiness::isWorthKeeping(const Value &value, const llvm::SmallPtrSetImpl<const Value *> &operands,
                               const ValueSet &anchors) const {
  int time = times.lookup(value.node());
  auto isSpared = [&](const Value *operand) {
    return times.lookup(operand->node()) == time && product(operand->type.sizes()) == product(value.type.sizes()) &&
           !isReadLater(*operand, value, anchors);
  };
  return time && operands.size() > 1 && value.uses().size() == 1 && times.lookup(value.uses()[0].user) > time &&
         llvm::count_if(operands, isSpared) > 1;
}

bool Readiness::isReadLater(const Value &operand, const Value &kept, const ValueSet &anchors) const {
  constexpr size_t MaxVisits = 64;
  llvm::SmallSetVector<const Value *, 16> reached;
  reached.insert(&operand);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Use use : reached[next]->uses()) {
      auto found = times.find(use.user);
      if (found == times.end() || found->second > times.lookup(kept.node()) || reached.size() > MaxVisits)
        return true;
      if (const Value *result = use.user->output(); result != &kept && !anchors.contains(result))
        reached.insert(result);
    }
  return false;
}

} // namespace gradus
