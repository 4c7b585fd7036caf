#pragma once

#include "ir/Graph.h"

namespace gradus {

/// The smallest graph found for which the shell command exits 0, given the path of that graph as `$1`. Throws a
/// `Diagnostic`, also if the command does not accept `graph` itself.
std::unique_ptr<Graph> reduceWith(const Graph &graph, StringRef command);

} // namespace gradus
