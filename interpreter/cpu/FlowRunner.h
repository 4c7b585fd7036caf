#pragma once

#include "interpreter/cpu/Region.h"
#include "interpreter/runtime/Flow.h"

namespace gradus {

/// A `Flow` with nothing left of the graph.
struct FlowImage {
  /// An input, a constant, or `bytes` of memory.
  struct Variable {
    Tensor constant;
    int64_t bytes = 0;
  };
  struct Result {
    int32_t variable = 0;
    Type type;
  };

  std::vector<std::byte> tables;
  runtime::List<runtime::Action> actions;
  /// The graph's inputs come first.
  std::vector<Variable> variables;
  std::vector<Result> results;
  /// For each region, in the graph's order.
  std::vector<size_t> resultCounts;

  /// Takes a fused graph that needs no fallback.
  static FlowImage of(const Graph &graph);
};

/// Runs a graph of static sizes, as most are, with everything bound beforehand and no allocation.
class FlowRunner {
public:
  /// `inputs` has no tensor where one is fed. `regions` are in the graph's order, and outlive this.
  FlowRunner(FlowImage image, ArrayRef<Tensor> inputs, ArrayRef<std::unique_ptr<RegionRunner>> regions);

  void feed(unsigned input, const Tensor &tensor) { variables[input] = tensor.data(); }
  /// Takes at most `threads`, and throws a `Diagnostic`. The results stay valid until the next run.
  ArrayRef<Tensor> run(Team &team, unsigned threads);

  const FlowImage &image() const { return flow; }

private:
  FlowImage flow;
  ArrayRef<std::unique_ptr<RegionRunner>> regions;
  /// For each region, to what it captures and then to its results.
  std::vector<std::vector<std::byte *>> pointers;
  std::vector<Tensor> cells, results;
  std::vector<std::byte *> variables;
};

} // namespace gradus
