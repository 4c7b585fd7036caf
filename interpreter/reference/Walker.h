#pragma once

#include "ir/Graph.h"

#include <functional>

namespace gradus {

class TaskPool;

/// Runs a graph of primitives node by node: branches, loops and tasks here, the rest by `evaluate`. A value is released
/// after its last use. The reference backend is this alone; a tuned backend takes over the nodes that it has compiled.
class Walker {
public:
  /// Fills `outputs` from the values of `node.capturedValues()`, in that order. Throws a `Diagnostic`.
  using Runner = std::function<void(llvm::MutableArrayRef<Tensor> captured, llvm::MutableArrayRef<Tensor> outputs)>;

  struct Options {
    /// Asked once for each node, outside the blocks of those that it takes. An empty `Runner` leaves it to the walker.
    std::function<Runner(const Node &)> runnerFor;
    /// Where tasks run; without it each runs when it is reached.
    TaskPool *tasks = nullptr;
  };

  /// `graph` outlives the walker.
  Walker(const Graph &graph, Options options);
  ~Walker();

  struct Outcome {
    std::vector<Tensor> results;
    /// For each `gradus::write`: the position of the graph's input, and its new value. The walker stores nothing.
    std::vector<std::pair<unsigned, Tensor>> writes;
  };

  /// Throws a `Diagnostic`.
  Outcome run(ArrayRef<Tensor> inputs) const;

private:
  struct Plan;
  std::unique_ptr<Plan> plan;
};

} // namespace gradus
