#pragma once

#include "ir/Graph.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// Rewrites each convolution of stride 1, and each of its gradients, by Winograd's minimal filtering where that is
/// expected to be faster: a `gradus::transform` of each operand, a product for each point, and a transform back. With
/// 3 x 3 taps that takes as little as a quarter of the multiplications. It is done in `Float`, and rounds about ten
/// times as much as the direct sum, but zeros stay zeros. An element that is not finite spoils its whole tile of up to
/// 4 x 4 results.
Error useWinograd(Graph &graph, const Target &target);

} // namespace gradus
