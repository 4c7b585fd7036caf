#pragma once

#include "passes/kernels/ChooseLayouts.h"

namespace gradus {

/// Groups the static nodes of a graph that has its layouts into `gradus::kernel`s. Only what a kernel yields is ever in
/// memory, with the strides in its type; cheap nodes are repeated in every kernel that reads them.
///
///   %z = contract(%x, %w); %y = max(add(%z, expand(%b)), 0)      becomes one kernel that yields %y
///
/// Each run of kernels between branches, loops and nodes of dynamic size is wrapped in one `gradus::kernel[region=1]`,
/// whose results are row-major. The graph's writes go into the last region.
Error fuse(Graph &graph, const StateLayouts &state);

inline bool isRegion(const Node &node) { return node.primitive() == Primitive::Kernel && node.attribute("region"); }

/// A `gradus::copy` before `before`, or else at the end of `block`. `fuse` keeps its result in memory.
Node &insertCopy(Value &value, ArrayRef<int64_t> strides, Block &block, Node *before);

} // namespace gradus
