#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Prints the graph in Graphviz's DOT language: a box for each node, a frame around each block and subgraph. Constants
/// and the module's attributes are written into the boxes that use them.
void draw(const Graph &graph, raw_ostream &out);

} // namespace gradus
