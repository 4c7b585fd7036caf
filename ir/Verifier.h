#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Checks what must hold of any graph, also of one that cannot run.
Error verify(const Graph &graph);

} // namespace gradus
