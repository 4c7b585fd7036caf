#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Does to a current graph, before `specialize`, what `module.eval()` would have done before tracing: turns off
/// dropout, in attention and recurrent layers too, and has the norms that keep running statistics use them.
///   aten::dropout(%x, %p, %true)   becomes   aten::dropout(%x, %p, %false)
Error evaluationMode(Graph &graph);

/// Refuses an emitted step whose dropout or batch statistics are arithmetic by now, and so cannot be turned off.
Error requireEvaluable(const Graph &graph);

/// Removes from a specialized graph its writes, and the reports and the state that only a training step's update needs.
Error dropWrites(Graph &graph);

} // namespace gradus
