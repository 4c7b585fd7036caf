#pragma once

#include "interpreter/Communicator.h"
#include "interpreter/reference/Walker.h"

namespace gradus {

/// Throws a `Diagnostic` at a collective that is for another number of ranks. `ranks` is null in one process.
void requireRanks(const Graph &graph, const Communicator *ranks);

/// Runs a collective on tensors of the host, and waits for it.
Walker::Runner collectiveRunner(const Node &collective, Communicator &ranks);

} // namespace gradus
