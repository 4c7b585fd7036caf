#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Prints the version lines and the graph. Nothing is lost, and printing what this parses to gives the same bytes.
void print(const Graph &graph, raw_ostream &out);

} // namespace gradus
