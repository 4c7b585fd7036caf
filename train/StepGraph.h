#pragma once

#include "interpreter/Backend.h"
#include "passes/step/Hogwild.h"
#include "passes/step/Step.h"

namespace gradus {

/// What a run needs to know of a step or an evaluation graph, besides its program.
struct StepOutline {
  struct Input {
    std::string name;
    Location location;
    bool isUsed = false;
    bool isWritten = false;
  };

  std::vector<Input> inputs;
  std::vector<StateTensor> declaredState;
  StepResults results;
  std::vector<SharedCounter> counters;

  /// Throws a `Diagnostic`.
  static StepOutline of(const Graph &graph);
};

/// A step or an evaluation graph, which is never built if the backend has its program. The graph that it comes from
/// must outlive it. Every failure throws a `Diagnostic`.
struct StepGraph {
  StepOutline outline;
  LazyGraph graph;

  /// `buildSteps`, `buildEvaluation` and `buildForward`.
  static std::vector<StepGraph> steps(const Graph &source, ArrayRef<StepVariant> variants, const StepOptions &options,
                                      Reaches &reaches, const Backend &backend);
  static StepGraph evaluation(const Graph &source, const Bindings &bindings, const StepOptions &options,
                              const Backend &backend);
  static StepGraph forward(const Graph &source, const Bindings &bindings, const StepOptions &options,
                           const Backend &backend);

  /// Builds the graph now. Its program will not be kept.
  void edit(function_ref<void(Graph &)> change);
  /// A graph may change its batch in place, which nothing reads afterwards.
  void dropWritesToFeeds(const State &state);
};

/// The names of the metrics that all of `graphs` have. In a batch of one row, any result for each row looks like one.
std::vector<std::string> commonMetrics(ArrayRef<StepGraph> graphs);

} // namespace gradus
