#pragma once

#include "interpreter/cache/Archive.h"

namespace gradus {

/// Writes all that a graph holds, with the places of its nodes and the texts that they point into, for a key.
void describeGraph(Archive &archive, const Graph &graph);

} // namespace gradus
