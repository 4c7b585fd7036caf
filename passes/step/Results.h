#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Puts the tensor named `name` first among the results of a graph that is not specialized yet; else the last tensor
/// whose name or scope contains it. Only the top block is searched. An empty name changes nothing.
Error selectLoss(Graph &graph, StringRef name);

/// Checks that a specialized graph's first result is a loss, gives each other result of one element a
/// `gradus::report`, and drops the rest. What is reported already is kept, and made a result. `isLossAdded` says
/// that `selectLoss` has put it there, so that `output.0` is the next.
Error reportResults(Graph &graph, bool isLossAdded);

} // namespace gradus
