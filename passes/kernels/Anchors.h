#pragma once

#include "ir/Graph.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {

using ValueSet = llvm::DenseSet<const Value *>;

/// A constant that kernels hold as an immediate.
inline bool isImmediate(const Value &value) { return value.constantTensor() && value.constantTensor()->numel() == 1; }

/// Adds the values of a run of compilable nodes that are computed once, at a point of their own, and not again by each
/// reader. `anchors` already holds those that are needed outside the run.
void chooseAnchors(ArrayRef<Node *> nodes, ValueSet &anchors);

} // namespace gradus
