#include "passes/step/Step.h"

#include "passes/Autodiff.h"
#include "passes/Simplify.h"
#include "passes/step/Accumulate.h"
#include "passes/step/EvaluationMode.h"
#include "passes/step/FuseSgd.h"
#include "passes/step/Hogwild.h"
#include "passes/step/LossScale.h"
#include "passes/step/Optimizer.h"
#include "passes/step/RandomKey.h"
#include "passes/step/Results.h"
#include "passes/step/Trainable.h"
#include "upgraders/Upgrade.h"

namespace gradus {

using Graphs = std::vector<std::unique_ptr<Graph>>;

static std::unique_ptr<Graph> withLossFirst(const Graph &source, const StepOptions &options) {
  std::unique_ptr<Graph> graph = source.clone();
  throwIf(upgrade(*graph));
  throwIf(selectLoss(*graph, options.lossName));
  return graph;
}

static void specializeWithState(Graph &graph, Bindings bindings, const StepOptions &options, bool isDifferentiated) {
  for (const StateTensor &state : throwIf(declaredState(graph)))
    bindings.tensors.try_emplace(state.name, state.type);
  throwIf(mixedPrecision(graph, bindings, options.precision,
                         {.honourRequiresGrad = isDifferentiated, .ranks = options.ranks}));
}

static Graphs makeSteps(const Graph &source, ArrayRef<StepVariant> variants, const StepOptions &options,
                        function_ref<void(const Graph &)> visitPlain, Reaches &reaches) {
  bool isWholeStep = options.optimizer.kind == OptimizerOptions::Kind::None;
  if (!isWholeStep && !throwIf(declaredState(source)).empty())
    throw Diagnostic(source.body().terminator().location,
                     "this graph already is a whole training step: run it with --optimizer=none");

  Graphs steps;
  for (const StepVariant &variant : variants) {
    Graph &graph = *steps.emplace_back(withLossFirst(source, options));
    specializeWithState(graph, variant.bindings, options, !isWholeStep);
    throwIf(reportResults(graph, !options.lossName.empty()));
    if (!isWholeStep)
      throwIf(autodiff(graph, trainableInputs(graph, variant.bindings, options), options.boundsTapes));
  }
  if (!isWholeStep)
    throwIf(alignGradients(steps, reaches));

  for (auto [step, variant] : llvm::zip(steps, variants)) {
    Graph &graph = *step;
    if (!isWholeStep) {
      throwIf(accumulateGradients(graph, options.microBatches, variant.microBatch)); // Sums scaled gradients.
      throwIf(scaleLoss(graph, options.lossScale));
    }
    throwIf(deriveRandomKey(graph, options.seed));                       // Needs the count of micro-batches.
    throwIf(applyOptimizer(graph, options.optimizer, variant.bindings)); // Clips what is unscaled by now.
    if (options.isStepFed)
      throwIf(feedStepCounter(graph));
    if (visitPlain)
      visitPlain(graph);
    throwIf(fuseSgd(graph)); // Before `simplify` merges the update's arithmetic with the model's.
    throwIf(simplify(graph));
  }
  return steps;
}

static std::unique_ptr<Graph> makeEvaluation(const Graph &source, Bindings bindings, const StepOptions &options,
                                             bool hasLoss) {
  bindings.training = false;
  for (auto &setting : bindings.settings)
    if (setting.first() == "training" || setting.first().ends_with(".training"))
      setting.second = "false";

  std::unique_ptr<Graph> graph = withLossFirst(source, options);
  throwIf(evaluationMode(*graph)); // Before `specialize` expands dropout and the norms.
  specializeWithState(*graph, bindings, options, false);
  if (hasLoss)
    throwIf(reportResults(*graph, !options.lossName.empty()));
  throwIf(requireEvaluable(*graph));
  throwIf(dropWrites(*graph));
  throwIf(fixRandomKey(*graph, options.seed));
  throwIf(simplify(*graph));
  return graph;
}

Expected<Graphs> buildSteps(const Graph &graph, ArrayRef<StepVariant> variants, const StepOptions &options,
                            function_ref<void(const Graph &)> visitPlain, Reaches *reaches) {
  Reaches own;
  Graphs steps;
  if (Error failure =
          guarded([&] { steps = makeSteps(graph, variants, options, visitPlain, reaches ? *reaches : own); }))
    return failure;
  return steps;
}

Expected<std::unique_ptr<Graph>> buildEvaluation(const Graph &graph, const Bindings &bindings,
                                                 const StepOptions &options) {
  std::unique_ptr<Graph> evaluation;
  if (Error failure = guarded([&] { evaluation = makeEvaluation(graph, bindings, options, /*hasLoss=*/true); }))
    return failure;
  return evaluation;
}

Expected<std::unique_ptr<Graph>> buildForward(const Graph &graph, const Bindings &bindings, StepOptions options) {
  options.lossName.clear();
  std::unique_ptr<Graph> forward;
  if (Error failure = guarded([&] { forward = makeEvaluation(graph, bindings, options, /*hasLoss=*/false); }))
    return failure;
  return forward;
}

} // namespace gradus
