#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Moves roundings to 16 bits before what only moves elements, where that spares a pass over a tensor: a tensor and its
/// transpose are rounded together, and a concatenation's parts in the kernels that make them. Throws a `Diagnostic`.
void roundEarly(Graph &graph);

} // namespace gradus
