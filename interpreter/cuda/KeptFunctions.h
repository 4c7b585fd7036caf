#pragma once

#include "interpreter/cuda/Job.h"

namespace gradus::cuda {

/// A function of the graph as a call of cuDNN.
struct KeptFunction {
  LibraryWork work;
  /// The node whose results are the call's, before any rounding: the function, or the addition of its bias.
  Node *last = nullptr;
  /// What that addition broadcasts.
  Value *bias = nullptr;
};

/// Whether it is a convolution or attention, or a gradient of one.
bool isKeepable(const Node &node);

/// Nothing for any other node, for what is outside cuDNN's definitions, and for a convolution in 16 bits that is used
/// with more precision than that.
std::optional<KeptFunction> asKeptFunction(Node &node);

} // namespace gradus::cuda
