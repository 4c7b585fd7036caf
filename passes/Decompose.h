#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Replaces every function of a specialized graph by its body, until only primitives are left.
Error decompose(Graph &graph);

} // namespace gradus
