#pragma once

#include "interpreter/Backend.h"
#include "interpreter/cuda/Job.h"

namespace gradus::cuda {

/// A call of cuDNN in a prepared graph.
struct KeptCall {
  LibraryWork work;
  /// The size of each result, which needs memory even if nothing reads it.
  Ints resultBytes;
};

/// A kernel that stands for a result of a call. That of the first takes the call's operands, and any other the first.
struct CallResult {
  int call;
  int position;
};

/// Runs the passes from `decompose` to `fuse`. A convolution or attention that `isSupported` becomes a call, and the
/// values around a convolution get channels innermost. The state stays row-major. Throws a `Diagnostic`.
std::vector<KeptCall> prepare(Graph &graph, const State &state, SupportTest isSupported);

/// What a kernel's last node stands for.
std::optional<CallResult> asCallResult(const Node &node);

} // namespace gradus::cuda
