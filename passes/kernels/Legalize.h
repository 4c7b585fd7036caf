#pragma once

#include "ir/Graph.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// Takes a specialized graph to the simplified nodes from which the CPU's kernels are made, with the algorithms that
/// suit `target`.
Error decomposeFor(Graph &graph, const Target &target);

/// Removes from a graph of primitives what kernels do not handle: tasks, which a team of threads has no use for, and
/// tensors without elements. The users of a check read its operand, so that they can still be fused.
void legalize(Graph &graph);

} // namespace gradus
