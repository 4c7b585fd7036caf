#pragma once

#include "interpreter/Backend.h"
#include "passes/MixedPrecision.h"

namespace gradus {

struct RunOptions {
  /// The inputs to differentiate the first result in.
  std::vector<std::string> gradients;
  MixedPrecisionOptions precision;
  /// The random key.
  int64_t seed = 0;
  /// Further runs, which are only timed.
  int64_t repeats = 0;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct RunResults {
  /// The graph's results, flattened, each under the name of its value in the graph.
  std::vector<NamedTensor> outputs;
  /// The inputs that the graph changed, under the names that they came by.
  std::vector<NamedTensor> written;
  /// Those asked for, under the names that they were asked by, and those that the graph marks itself.
  std::vector<NamedTensor> gradients;
  /// The duration of each repeat.
  std::vector<double> seconds;
};

/// Upgrades, specializes and compiles a graph as parsed, and runs it once. `bindings` describes `tensors`, which stay
/// as they are. State that the graph declares and `tensors` lacks starts from its initial value.
Expected<RunResults> runGraph(const Graph &graph, llvm::StringMap<Tensor> tensors, Bindings bindings, Backend &backend,
                              const RunOptions &options = {});

} // namespace gradus
