#pragma once

#include "upgraders/Registry.h"

namespace gradus {

/// Replaces the operators whose meaning has changed since the graph's version, in nested blocks and subgraphs too, and
/// makes the graph current. Does nothing to a current graph.
Error upgrade(Graph &graph, const UpgraderRegistry &registry);
/// The same with the built-in upgraders.
Error upgrade(Graph &graph);

} // namespace gradus
