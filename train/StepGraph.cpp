#include "train/StepGraph.h"

#include "interpreter/cache/Key.h"
#include "train/BuildLazily.h"

namespace gradus {

GRADUS_FIELDS(Schedule, kind, period, gamma, power, totalSteps, warmup)
GRADUS_FIELDS(ParameterGroup, glob, learningRate, weightDecay)
GRADUS_FIELDS(OptimizerOptions, kind, learningRate, weightDecay, epsilon, momentum, dampening, nesterov, beta1, beta2,
              maxGradientNorm, schedule, groups, isRateInState)
GRADUS_FIELDS(LossScaleOptions, kind, initial, growthInterval, increment, floor, ceiling)
GRADUS_FIELDS(StepOptions, parameters, frozen, lossName, precision, optimizer, lossScale, microBatches, seed, isStepFed,
              boundsTapes, ranks)
GRADUS_FIELDS(Reach, type, isAlways)

GRADUS_FIELDS(StateTensor, name, type, fill, copyOf)
GRADUS_FIELDS(StepResults::Metric, name, position)
GRADUS_FIELDS(StepResults::Reported, position, labels)
GRADUS_FIELDS(StepResults, reserved, others)
GRADUS_FIELDS(SharedCounter, name, origin, ticksPerStep)
GRADUS_FIELDS(StepOutline::Input, name, location, isUsed, isWritten)
GRADUS_FIELDS(StepOutline, inputs, declaredState, results, counters)

namespace {

struct StepsOutline {
  std::vector<StepOutline> steps;
  Reaches reaches;
};
GRADUS_FIELDS(StepsOutline, steps, reaches)

struct StepsJob {
  StepOptions options;
  std::vector<MicroBatch> microBatches;
  Reaches reaches;

  Graphs build(const Graph &source, ArrayRef<Bindings> bindings, StepsOutline &outline) const {
    std::vector<StepVariant> variants;
    for (auto [own, microBatch] : llvm::zip_equal(bindings, microBatches))
      variants.push_back({own, microBatch});
    outline.reaches = reaches;
    Graphs steps = throwIf(buildSteps(source, variants, options, {}, &outline.reaches));
    for (const std::unique_ptr<Graph> &step : steps)
      outline.steps.push_back(StepOutline::of(*step));
    return steps;
  }
};
GRADUS_FIELDS(StepsJob, options, microBatches, reaches)

struct EvaluationJob {
  StepOptions options;
  bool hasLoss;

  Graphs build(const Graph &source, ArrayRef<Bindings> bindings, StepOutline &outline) const {
    Graphs graphs;
    graphs.push_back(
        throwIf(hasLoss ? buildEvaluation(source, bindings[0], options) : buildForward(source, bindings[0], options)));
    outline = StepOutline::of(*graphs[0]);
    return graphs;
  }
};
GRADUS_FIELDS(EvaluationJob, options, hasLoss)

StepGraph evaluate(const EvaluationJob &job, const Graph &source, const Bindings &bindings, const Backend &backend) {
  StepOutline outline;
  LazyGraph graph = std::move(buildLazily(job, source, {bindings}, backend, outline).front());
  return {std::move(outline), std::move(graph)};
}

} // namespace

StepOutline StepOutline::of(const Graph &graph) {
  StepOutline outline{
      {}, throwIf(gradus::declaredState(graph)), throwIf(StepResults::of(graph)), sharedCounters(graph)};
  for (const Value *input : graph.body().inputs())
    outline.inputs.push_back({input->name, input->location, !input->uses().empty()});
  for (const Node &node : graph.body().nodes())
    if (node.primitive() == Primitive::Write)
      outline.inputs[node.input(0)->index()].isWritten = true;
  return outline;
}

std::vector<StepGraph> StepGraph::steps(const Graph &source, ArrayRef<StepVariant> variants, const StepOptions &options,
                                        Reaches &reaches, const Backend &backend) {
  StepsJob job{options, {}, reaches};
  std::vector<Bindings> bindings;
  for (const StepVariant &variant : variants) {
    bindings.push_back(variant.bindings);
    job.microBatches.push_back(variant.microBatch);
  }
  StepsOutline outline;
  std::vector<LazyGraph> graphs = buildLazily(job, source, std::move(bindings), backend, outline);
  reaches = std::move(outline.reaches);
  std::vector<StepGraph> steps;
  for (auto [own, graph] : llvm::zip_equal(outline.steps, graphs))
    steps.push_back({std::move(own), std::move(graph)});
  return steps;
}

StepGraph StepGraph::evaluation(const Graph &source, const Bindings &bindings, const StepOptions &options,
                                const Backend &backend) {
  return evaluate({options, /*hasLoss=*/true}, source, bindings, backend);
}

StepGraph StepGraph::forward(const Graph &source, const Bindings &bindings, const StepOptions &options,
                             const Backend &backend) {
  return evaluate({options, /*hasLoss=*/false}, source, bindings, backend);
}

void StepGraph::edit(function_ref<void(Graph &)> change) {
  std::unique_ptr<Graph> built = std::move(graph).take();
  change(*built);
  outline = StepOutline::of(*built);
  graph = LazyGraph(std::move(built));
}

void StepGraph::dropWritesToFeeds(const State &state) {
  std::vector<size_t> feeds;
  for (auto [position, input] : llvm::enumerate(outline.inputs))
    if (!state.contains(input.name) && std::exchange(input.isWritten, false))
      feeds.push_back(position);
  if (feeds.empty())
    return;
  std::string key = graph.key.empty() ? "" : keyOf({}, [&](Archive &archive) { archive(graph.key, feeds); });
  Sources sources = graph.sources;
  graph = LazyGraph(key, sources, [feeds, whole = std::move(graph)]() mutable {
    std::unique_ptr<Graph> built = std::move(whole).take();
    for (Node &node : llvm::make_early_inc_range(built->body().nodes()))
      if (node.primitive() == Primitive::Write && llvm::binary_search(feeds, node.input(0)->index()))
        node.erase();
    return built;
  });
}

std::vector<std::string> commonMetrics(ArrayRef<StepGraph> graphs) {
  std::vector<std::string> names;
  for (auto [index, graph] : llvm::enumerate(graphs)) {
    const StepResults &results = graph.outline.results;
    if (index == 0)
      for (const StepResults::Metric &metric : results.metrics())
        names.push_back(metric.name);
    std::erase_if(names, [&](const std::string &name) { return !results.findMetric(name); });
  }
  return names;
}

} // namespace gradus
