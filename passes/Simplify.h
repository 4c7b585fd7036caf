#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Folds constants, views and identities, merges equal nodes and removes dead ones, in a specialized graph. The inputs
/// stay, used or not.
Error simplify(Graph &graph);

/// Removes the nodes that have no effect and whose results nothing uses.
void removeDeadCode(Block &block);

} // namespace gradus
