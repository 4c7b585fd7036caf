#include "passes/step/Accumulate.h"
#include "passes/step/EvaluationMode.h"
#include "passes/step/FuseSgd.h"
#include "passes/step/Hogwild.h"
#include "passes/step/LossScale.h"
#include "passes/step/Optimizer.h"
#include "passes/step/RandomKey.h"
#include "passes/step/Results.h"
#include "passes/step/Trainable.h"
#include "tools/common/Flag.h"
#include "tools/common/StepFlags.h"
#include "tools/opt/PassTable.h"

namespace gradus {
namespace {

using Needs = PassEntry::Needs;

Flag<int64_t> totalSteps("steps", "N", "The length of the run, for a cosine or polynomial schedule");

auto withOptions(Error (*pass)(Graph &, const StepOptions &, const Bindings &)) {
  return [pass](Graph &graph, const Bindings &bindings) -> Error {
    // As for fp16, since whoever asks for --scale-loss wants a scale.
    Expected<StepOptions> options = stepOptionsFromFlags({.precision = DType::Half});
    if (!options)
      return options.takeError();
    options->optimizer.schedule.totalSteps = totalSteps;
    return pass(graph, *options, bindings);
  };
}

auto withoutOptions(Error (*pass)(Graph &)) {
  return [pass](Graph &graph, const Bindings &) { return pass(graph); };
}

} // namespace

void addStepPasses(PassTable &table) {
  table.push_back({"select-loss", "Put the value that --loss-name picks first among the results", Needs::Nothing,
                   withOptions([](Graph &graph, const StepOptions &options, const Bindings &) {
                     return selectLoss(graph, options.lossName);
                   }),
                   false});
  table.push_back({"evaluation-mode", "Turn dropout off, and use the norms' running statistics", Needs::CurrentVersion,
                   withoutOptions(evaluationMode), false});
  table.push_back(
      {"drop-writes", "Remove what the graph changes in its inputs", Needs::Specialized, withoutOptions(dropWrites)});
  table.push_back({"report-results", "Check the loss, name the other one-element results, and drop the rest",
                   Needs::Specialized, withOptions([](Graph &graph, const StepOptions &options, const Bindings &) {
                     return reportResults(graph, !options.lossName.empty());
                   })});
  table.push_back({"drop-frozen", "Remove the gradients of the parameters that --freeze matches", Needs::Specialized,
                   withOptions([](Graph &graph, const StepOptions &options, const Bindings &bindings) {
                     return freeze(graph, options.frozen, bindings);
                   })});
  table.push_back({"accumulate-gradients", "Average the gradients over --accumulate runs", Needs::Specialized,
                   withOptions([](Graph &graph, const StepOptions &options, const Bindings &) {
                     return accumulateGradients(graph, options.microBatches);
                   })});
  table.push_back({"scale-loss", "Scale the loss, unscale the gradients, and skip an update that overflows",
                   Needs::Specialized, withOptions([](Graph &graph, const StepOptions &options, const Bindings &) {
                     return scaleLoss(graph, options.lossScale);
                   })});
  table.push_back({"derive-random-key", "Draw random numbers from the seed, the step and the micro-batch",
                   Needs::Specialized, withoutOptions([](Graph &graph) { return deriveRandomKey(graph, 0); })});
  table.push_back({"apply-optimizer", "Turn the gradients into the updates of --optimizer", Needs::Specialized,
                   withOptions([](Graph &graph, const StepOptions &options, const Bindings &bindings) {
                     return applyOptimizer(graph, options.optimizer, bindings);
                   })});
  table.push_back({"feed-step-counter", "Leave the counting of steps to the caller, for Hogwild", Needs::Specialized,
                   withoutOptions(feedStepCounter)});
  table.push_back({"fuse-sgd", "Turn the arithmetic of SGD updates into gradus::sgd and its kin", Needs::Specialized,
                   withoutOptions(fuseSgd)});
}

} // namespace gradus
