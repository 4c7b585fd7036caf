#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Whether a kernel can hold this node: a primitive without blocks, all of whose sizes are static.
bool isCompilable(const Node &node);

/// Removes from a graph of primitives what kernels do not handle: tasks, which a team of threads has no use for, and
/// tensors without elements. The users of a check read its operand, so that they can still be fused.
void legalize(Graph &graph);

} // namespace gradus
