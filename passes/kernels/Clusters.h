#pragma once

#include "passes/kernels/Anchors.h"

namespace gradus {

/// The nodes of one kernel.
struct Cluster {
  /// The anchor that gives the kernel its loops.
  const Node *root = nullptr;
  /// In the graph's order, with the nodes that are computed again here.
  std::vector<const Node *> nodes;
  /// The anchors that another cluster reads, or that are `needed`.
  SmallVector<Value *> outputs;
};

/// Puts each anchor of a run of compilable nodes into a cluster: that of an operand or a sibling where both go over the
/// same points, else one of its own. A cluster comes after those that it reads.
std::vector<Cluster> formClusters(ArrayRef<Node *> nodes, const ValueSet &anchors, const ValueSet &needed);

} // namespace gradus
