#pragma once

#include "passes/step/StepOptions.h"
#include "passes/step/StepState.h"

namespace gradus {

/// One of the graphs that take turns over the same state: for the full or the short batch, early or last in a step.
struct StepVariant {
  Bindings bindings;
  MicroBatch microBatch = MicroBatch::Any;
};

/// Turns a graph that computes a loss, as parsed, into whole training steps, one for each variant. They are built
/// together because a parameter that only some of them reach needs a step count of its own.
///
/// Each step is specialized. Its inputs are the tensors that the graph reads and the added state (`declaredState`; take
/// the union over the steps, where equal names agree), and `StepResults` reads its results. With
/// `OptimizerOptions::Kind::None` nothing is added but what a random key needs; the state that the graph itself
/// declares need not be in the bindings.
///
/// `visitPlain` sees each step before the passes that only make it faster. `reaches` lets steps that are built at
/// different times share their state.
Expected<std::vector<std::unique_ptr<Graph>>> buildSteps(const Graph &graph, ArrayRef<StepVariant> variants,
                                                         const StepOptions &options,
                                                         function_ref<void(const Graph &)> visitPlain = {},
                                                         Reaches *reaches = nullptr);

/// Turns the same graph, or a second one, into a specialized graph that computes the loss and the other one-element
/// results in evaluation mode, and writes nothing. Its inputs are all among `bindings.tensors`.
Expected<std::unique_ptr<Graph>> buildEvaluation(const Graph &graph, const Bindings &bindings,
                                                 const StepOptions &options);

/// The same with all results of the graph, which need not compute a loss.
Expected<std::unique_ptr<Graph>> buildForward(const Graph &graph, const Bindings &bindings, StepOptions options);

} // namespace gradus
