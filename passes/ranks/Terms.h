#pragma once

#include "ir/Graph.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {

/// Decides how far a value that is a sum over the ranks travels as their terms, before one all-reduce adds them up.
class TermRules {
public:
  /// `sums` are the inputs that gradients accumulate in.
  explicit TermRules(ArrayRef<const Value *> sums);

  /// Whether a node is applied to each rank's terms. `isTerm` says which operands are terms so far; the answer says
  /// which it takes as terms.
  std::optional<SmallVector<bool>> operandsTaken(const Node &node, ArrayRef<bool> isTerm) const;
  /// Whether a node's result only goes into those sums, which are reduced once a step.
  bool isAccumulated(const Node &node) const { return accumulated.contains(&node); }

private:
  llvm::DenseSet<const Node *> accumulated;
};

} // namespace gradus
