#pragma once

#include "ir/Graph.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// Whether this is a `gradus::transform` that kernels keep whole: of `Float`, over one or two short axes of one size.
bool isTransform(const Node &node);

/// Whether each element of the result is accumulated from several of the operands'.
inline bool isReduction(const Node &node) {
  return node.primitive() == Primitive::Reduce || node.primitive() == Primitive::Contract || isTransform(node);
}

/// Whether a kernel can hold this node: a transform, a collective or a primitive without blocks, all of whose sizes are
/// static.
bool isCompilable(const Node &node);

/// Takes a specialized graph to the simplified nodes from which the CPU's kernels are made, with the algorithms that
/// suit `target`.
Error decomposeFor(Graph &graph, const Target &target);

/// Removes from a graph of primitives what kernels do not handle: tasks, which a team of threads has no use for, and
/// tensors without elements. The users of a check read its operand, so that they can still be fused.
void legalize(Graph &graph);

} // namespace gradus
