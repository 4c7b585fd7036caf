#pragma once

#include "interpreter/Backend.h"
#include "interpreter/cuda/Job.h"

namespace gradus::cuda {

/// Runs the passes from `decompose` to `fuse`. A convolution that `isSupported` becomes a kernel of its own, and the
/// values around it get channels innermost. The state stays row-major. Throws a `Diagnostic`.
void prepare(Graph &graph, const State &state, function_ref<bool(const Convolution &)> isSupported);

/// What a node stands for, if `prepare` kept it for cuDNN. Its inputs are the operands.
std::optional<Convolution> keptConvolution(const Node &node);

} // namespace gradus::cuda
