#include "passes/ranks/ShareBatch.h"
#include "passes/step/Accumulate.h"
#include "passes/step/EvaluationMode.h"
#include "passes/step/FuseSgd.h"
#include "passes/step/Hogwild.h"
#include "passes/step/LossScale.h"
#include "passes/step/Optimizer.h"
#include "passes/step/RandomKey.h"
#include "passes/step/Results.h"
#include "passes/step/Trainable.h"
#include "train/options/StepFlags.h"
#include "train/pipeline/PassTable.h"

namespace gradus {
namespace {

using Needs = PassEntry::Needs;

auto withOptions(Error (*pass)(Graph &, const StepOptions &, const Bindings &)) {
  return [pass](Graph &graph, const PassContext &context) {
    // As for fp16, since whoever asks for --scale-loss wants a scale.
    StepOptions options = readStep(context.flags, {.precision = DType::Half});
    options.optimizer.schedule.totalSteps = context.flags.count(ScheduleLengthFlag, 0).value_or(0);
    return pass(graph, options, context.bindings);
  };
}

auto withoutOptions(Error (*pass)(Graph &)) {
  return [pass](Graph &graph, const PassContext &) { return pass(graph); };
}

Error runShareBatch(Graph &graph, const PassContext &context) {
  SharingOptions options{context.flags.count(RanksFlag, 1, INT32_MAX).value_or(2)};
  for (const std::string &name : context.flags.items(BatchFlag)) {
    options.batch.push_back(context.bindings.tensorFor(name).value_or(name));
    if (llvm::none_of(graph.body().inputs(), [&](const Value *input) { return input->name == options.batch.back(); }))
      return error("--batch={0}: the graph reads no tensor of that name", name);
  }
  if (options.batch.empty())
    return error("--share-batch needs the inputs that hold the batch, as --batch=NAME,...");
  return shareBatch(graph, options);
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
  table.push_back({"share-batch", "Make the graph that each of --ranks runs on its rows of --batch", Needs::Specialized,
                   runShareBatch});
}

} // namespace gradus
