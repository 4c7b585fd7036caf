#include "train/Session.h"

#include "interpreter/Communicator.h"
#include "ir/Printer.h"
#include "passes/step/Accumulate.h"
#include "passes/step/OptimizerNames.h"
#include "passes/step/StepEditor.h"
#include "train/Settings.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {
namespace {

std::string spell(const llvm::StringMap<std::string> &settings) {
  std::vector<std::string> pairs;
  for (const auto &[name, value] : settings)
    pairs.push_back((name + "=" + value).str());
  llvm::sort(pairs);
  return llvm::join(pairs, " ");
}

std::string fingerprintOfText(const Graph &graph) {
  auto source = std::make_shared<Source>();
  llvm::raw_string_ostream out(source->text);
  print(graph, out);
  Graph printed;
  printed.sources = {source};
  return fingerprint(printed);
}

/// What the state that earlier steps have left tells of them, as far as it matters to later ones.
Reaches reachesIn(const Model &model) {
  Reaches reaches;
  for (const std::string &name : model.parameters()) {
    auto has = [&](StringRef prefix) { return model.tensors.contains(prefix.str() + name); };
    bool isUneven = has(UpdatesPrefix) || has(ReachedPrefix);
    if (const Tensor &tensor = model.tensors.at(name);
        isUneven || has(MeanPrefix) || has(MomentumPrefix) || has(GradientSumPrefix))
      reaches[name] = {Type::of(tensor), !isUneven};
  }
  return reaches;
}

/// An integer is never trained, so it counts as a buffer wherever it came from.
std::string describeTensor(const Type &type, bool isBuffer) {
  return gradus::format("a {0} {1}", type, isBuffer || !isFloating(type.dtype()) ? "buffer" : "parameter");
}

void refuseDifferences(const Checkpoint &checkpoint, ArrayRef<std::string> found, StringRef advice) {
  constexpr size_t MaxNotes = 20;
  if (found.empty())
    return;
  Diagnostic failure({}, gradus::format("cannot resume from {0}, which is of a different run", checkpoint.path));
  for (const std::string &sentence : found.take_front(MaxNotes))
    failure.note({}, sentence);
  if (found.size() > MaxNotes)
    failure.note({}, gradus::format("and {0} more", found.size() - MaxNotes));
  throw Diagnostic(failure.note({}, advice.str()));
}

} // namespace

Session::Session(SessionOptions given) : settled(std::move(given)) {
  BackendOptions backendOptions = settled.backend;
  backendOptions.flushSubnormals = true;
  if (settled.hogwild)
    backendOptions.threads = 1;
  engine = throwIf(createBackend(settled.backendName, backendOptions));
  settled.step.precision.isPrecisionNative |= engine->isNative(settled.step.precision.precision);
  settled.step.isStepFed = settled.hogwild > 0;
  settled.step.ranks = settled.backend.ranks ? settled.backend.ranks->size() : 1;
  if (settled.steps)
    setLength(*settled.steps);
}

void Session::load(Model model) {
  modelBindings = model.bind(settingsFor(*settled.graph, settled));
  settled.step.parameters = model.parameters();
  settled.step.optimizer.isRateInState = model.tensors.contains(RateName.str());
  reaches = reachesIn(model);
  runState = std::make_unique<RunState>(*engine, std::move(model));
}

void Session::setGraph(std::shared_ptr<const Graph> graph, bool isEdited) {
  settled.graph = std::move(graph);
  settled.isGraphEdited = isEdited;
  modelBindings.settings = settingsFor(*settled.graph, settled);
}

void Session::setLength(int64_t totalSteps) {
  settled.steps = totalSteps;
  // Else runs of any length share their programs.
  if (Schedule &schedule = settled.step.optimizer.schedule; schedule.needsLength())
    schedule.totalSteps = std::max<int64_t>(totalSteps, 1);
}

void Session::describe() {
  record.options = settled.description;
  record.options.insert(
      {{GraphKey, settled.isGraphEdited ? fingerprintOfText(*settled.graph) : fingerprint(*settled.graph)},
       {"--set", spell(settled.settings)},
       {"--seed", std::to_string(settled.step.seed)}});
  // Under the other schedules a finished run can be made longer.
  if (settled.step.optimizer.schedule.needsLength())
    record.options["the schedule's length (--steps, --epochs)"] = std::to_string(settled.steps.value_or(0));
  record.circumstances = {{"--backend", settled.backendName},
                          {"--threads", settled.backend.threads ? std::to_string(settled.backend.threads) : ""},
                          {"--hogwild", settled.hogwild ? std::to_string(settled.hogwild) : ""}};
}

void Session::requireSameRun(const Checkpoint &checkpoint) const {
  refuseDifferences(checkpoint, differences(checkpoint.record.options, record.options),
                    "to start a new run from its model, use --fork in place of --resume");
}

void Session::requireSameModel(const Checkpoint &checkpoint) const {
  if (modelBindings.tensors.empty())
    return;
  OptionValues then, now;
  for (const auto &[name, tensor] : checkpoint.model.tensors)
    if (!isStepState(name))
      then[name] = describeTensor(Type::of(tensor), checkpoint.model.buffers.contains(name));
  for (const auto &[name, type] : modelBindings.tensors) {
    now[name.str()] = describeTensor(type, runState->buffers().contains(name.str()));
    then.try_emplace(name.str(), "absent");
  }
  std::vector<std::string> found;
  for (const auto &[name, old] : then)
    if (const std::string &own = now.try_emplace(name, "absent").first->second; own != old)
      found.push_back(gradus::format("'{0}' was {1}, and is now {2}", name, old, own));
  refuseDifferences(checkpoint, found, "a session that is made without tensors takes those of the checkpoint");
}

void Session::continueFrom(Checkpoint &checkpoint) {
  resumedFrom = checkpoint.path;
  record.step = checkpoint.record.step;
  record.tally = std::move(checkpoint.record.tally);
  record.best = std::move(checkpoint.record.best);
}

Session::Steps Session::buildSteps(ArrayRef<StepVariant> variants) const {
  Steps steps{.reaches = reaches};
  steps.graphs = StepGraph::steps(*settled.graph, variants, settled.step, steps.reaches, *engine);
  return steps;
}

bool Session::declare(const Steps &steps) {
  // A parameter that each step has reached so far may now be left out, so it needs a count and a flag of its own.
  for (const auto &[name, reach] : reaches) {
    if (!reach.isAlways || steps.reaches.at(name).isAlways)
      continue;
    Tensor shared = runState->find(SharedUpdatesName);
    if (Tensor count = shared ? shared : runState->find(StepCounterName))
      runState->offer((UpdatesPrefix + name).str(), count);
    if (batchesIntoStep() > 0)
      runState->offer((ReachedPrefix + name).str(), Tensor::full(DType::Bool, {}, true));
  }
  runState->declare(steps.graphs);
  return std::exchange(reaches, steps.reaches) == steps.reaches;
}

void Session::declareAll(const Steps &steps) {
  if (!resumedFrom.empty() && batchesIntoStep() > 0)
    throwIf(error("cannot resume from {0}: the library wrote it between the batches of one step", resumedFrom));
  // The library may write a checkpoint before it has any step.
  if (record.step > 0)
    runState->requireOffered(steps.graphs, resumedFrom);
  declare(steps);
  runState->withdrawOffers();
}

int64_t Session::batchesIntoStep() const {
  Tensor position = runState->find(MicroBatchName);
  return position && position.numel() == 1 ? std::clamp<int64_t>(position.get(0).toInt(), 0, MaxBatches) : 0;
}

bool Session::setLearningRate(double rate) {
  if (settled.step.optimizer.kind == OptimizerOptions::Kind::None)
    throwIf(error("there is no learning rate to set with --optimizer=none"));
  if (!(rate >= 0 && rate <= std::numeric_limits<float>::max()))
    throwIf(error("the learning rate must be finite and at least 0, but is {0}", Scalar(rate)));
  runState->offer(RateName.str(), Tensor::full(DType::Double, {}, rate));
  return std::exchange(settled.step.optimizer.isRateInState, true);
}

} // namespace gradus
