#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Looks for a smaller graph of which `isInteresting` still holds, such as one that shows the same fault. It tries to
/// drop results and nodes, to pass an operand on in place of a node, to put a block in place of its branch or loop, and
/// to make a value an input, until nothing helps. Only graphs that verify are asked about.
std::unique_ptr<Graph> shrink(const Graph &graph, function_ref<bool(const Graph &)> isInteresting);

} // namespace gradus
