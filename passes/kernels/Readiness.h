#pragma once

#include "passes/kernels/Anchors.h"

#include "llvm/ADT/SmallPtrSet.h"

namespace gradus {

/// When the values of a run of nodes could first be computed: right after the last reduction that they depend on.
class Readiness {
public:
  explicit Readiness(ArrayRef<Node *> nodes);

  /// Whether storing `value` for its one reader, which comes later, spares storing several of `operands`, the anchors
  /// that it is computed from. So an activation keeps its slope for the gradient, and not what the slope is made of.
  bool isWorthKeeping(const Value &value, const llvm::SmallPtrSetImpl<const Value *> &operands,
                      const ValueSet &anchors) const;

private:
  /// Whether anything that must wait longer than `kept` reads `operand`, other than through `kept` or an anchor.
  bool isReadLater(const Value &operand, const Value &kept, const ValueSet &anchors) const;

  /// Counts the run's reductions from 1.
  llvm::DenseMap<const Node *, int> times;
};

} // namespace gradus
