#pragma once

#include "ir/Graph.h"
#include "ir/text/Scanner.h"

namespace gradus {

/// Reads `graph(...): ... return (...)` and the subgraphs that it names into the empty `graph`, and stops after them.
/// The subgraphs take their versions and sources from `graph`.
void parseGraph(Scanner &in, Graph &graph);

} // namespace gradus
