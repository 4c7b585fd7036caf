#include "train/Trainer.h"

#include "interpreter/cuda/CudaBackend.h"
#include "ir/Printer.h"
#include "train/Checkpoint.h"
#include "train/Crew.h"
#include "train/OutputPaths.h"
#include "train/Settings.h"
#include "train/Validation.h"
#include "train/files/AtomicFile.h"
#include "train/report/LogFile.h"
#include "train/report/Plot.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/FileSystem.h"

#include <cmath>
#include <list>

namespace gradus {
namespace {

/// The most work that a crash loses when no period in steps is given.
constexpr std::chrono::minutes CheckpointPeriod{10};

int64_t nextMultiple(int64_t step, int64_t period) { return (step / period + 1) * period; }

std::string describe(const llvm::StringMap<std::string> &settings) {
  std::vector<std::string> pairs;
  for (const auto &[name, value] : settings)
    pairs.push_back((name + "=" + value).str());
  llvm::sort(pairs);
  return llvm::join(pairs, " ");
}

class Trainer {
public:
  Trainer(const TrainOptions &options, TrainObserver &observer)
      : options(options), observer(observer), stepOptions(options.step) {}

  Outcome run() {
    prepare();
    outcome = {.firstStep = record.step, .step = record.step, .totalSteps = plan.totalSteps};
    // Stopping a run that has not begun, perhaps a mistyped one, changes no file.
    if (observer.stopRequested || !crew)
      return outcome;
    beginOutputs();
    std::string divergence = takeSteps();
    if (!divergence.empty()) {
      writeDrawings();
      throwIf(error("the run diverged at step {0}: {1}", record.step, divergence));
    }
    if (checkpoints && checkpointedStep != record.step)
      writeCheckpoint();
    if (!options.savePath.empty())
      state->saveModel(options.savePath, record.step);
    writeDrawings();
    outcome.step = record.step;
    return outcome;
  }

private:
  /// Does all that can be refused, and changes no file.
  void prepare() {
    if (!options.checkpointDirectory.empty())
      checkpoints.emplace(options.checkpointDirectory);
    checkOutputPaths(options);
    BackendOptions backendOptions = options.backend;
    backendOptions.flushSubnormals = true;
    if (options.hogwild)
      backendOptions.threads = 1;
    bool emitsPtx = !options.ptxDirectory.empty();
    backend = throwIf(createBackend(emitsPtx ? "cpu" : options.backendName, backendOptions));
    DType precision = stepOptions.precision.precision;
    stepOptions.precision.isPrecisionNative = emitsPtx ? isLowPrecision(precision) : backend->isNative(precision);

    std::optional<Checkpoint> resumed;
    if (options.resume && checkpoints && checkpoints->hasLast())
      resumed = readCheckpoint(options.checkpointDirectory);
    Model model = resumed ? std::move(resumed->model) : Model::load(options, *backend);
    bindings = model.bind(settingsFor(*options.graph, options));
    openData();
    describeRun();
    if (resumed)
      continueFrom(*resumed);

    stepOptions.parameters = model.parameters();
    stepOptions.optimizer.schedule.totalSteps = std::max<int64_t>(plan.totalSteps, 1);
    stepOptions.isStepFed = options.hogwild > 0;
    std::vector<std::unique_ptr<Graph>> steps =
        buildStepsFor(plan.shapes(), *options.graph, bindings, *data, stepOptions);
    state.emplace(*backend, std::move(model), steps, resumed ? resumed->path : "");
    if (emitsPtx)
      return emitPtx(std::move(steps));
    crew.emplace(std::move(steps), plan, *data, *backend, state->tensors(), options.hogwild);
    for (ValidationSet &set : validationSets)
      set.compile(validationBatchSize(), stepOptions, *backend, state->tensors());
  }

  void beginOutputs() {
    if (!options.stepPath.empty())
      emitStep();
    if (checkpoints && !checkpointedStep)
      if (std::optional<std::string> aside = checkpoints->setAside())
        observer.notice(gradus::format("this is a new run, so the checkpoints of the last one are now in {0}", *aside));
    if (!options.logPath.empty())
      log.emplace(options.logPath, record.step, [&](const Report &report) { addToPlot(report); });
  }

  void openData() {
    data.emplace(options.dataFiles, *options.graph, bindings, "--data");
    if (options.shuffle)
      data->expectShuffling();
    plan = StepPlan::of(options, *data);
    const Graph &evaluated = options.validationGraph ? *options.validationGraph : *options.graph;
    for (const auto &[name, files] : options.validationFiles) {
      Bindings model = bindings;
      model.settings = settingsFor(evaluated, options);
      validationSets.emplace_back(name, files, evaluated, std::move(model));
    }
  }

  /// Not `plan`'s, which is cut to the rows of the training set.
  int64_t validationBatchSize() const { return options.batchSize ? *options.batchSize : *data->declaredBatchSize(); }

  void describeRun() {
    if (!checkpoints)
      return;
    auto spell = [](bool value) { return value ? "true" : "false"; };
    Schedule::Kind schedule = stepOptions.optimizer.schedule.kind;
    record.options = options.stepDescription;
    record.options.insert({{"the graph", fingerprint(*options.graph)},
                           {"--data", data->fingerprint()},
                           {"--set", describe(options.settings)},
                           {"--batch-size", std::to_string(plan.batches.batchSize)},
                           {"--drop-last", spell(options.dropLast)},
                           {"--shuffle", spell(options.shuffle)},
                           {"--seed", std::to_string(stepOptions.seed)}});
    // Under the other schedules a finished run can be made longer.
    if (schedule == Schedule::Kind::Cosine || schedule == Schedule::Kind::Polynomial)
      record.options["the schedule's length (--steps, --epochs)"] = std::to_string(plan.totalSteps);
    record.circumstances = {{"--backend", options.backendName},
                            {"--threads", options.backend.threads ? std::to_string(options.backend.threads) : ""},
                            {"--hogwild", options.hogwild ? std::to_string(options.hogwild) : ""}};
    for (const ValidationSet &set : validationSets)
      record.circumstances["--valid=" + set.name] = set.data.fingerprint();
  }

  void continueFrom(Checkpoint &checkpoint) {
    RunRecord &old = checkpoint.record;
    if (std::vector<std::string> found = differences(old.options, record.options); !found.empty()) {
      Diagnostic failure({}, gradus::format("cannot resume from {0}, which is of a different run", checkpoint.path));
      for (std::string &sentence : found)
        failure.note({}, std::move(sentence));
      throw Diagnostic(failure.note({}, "to start a new run from its model, use --fork in place of --resume"));
    }
    if (old.step > plan.totalSteps)
      throwIf(error("cannot resume from {0}: it is at step {1}, and this run ends at step {2}", checkpoint.path,
                    old.step, plan.totalSteps));
    observer.notice(gradus::format("resuming from step {0} of {1}", old.step, plan.totalSteps));
    for (const std::string &sentence : differences(old.circumstances, record.circumstances))
      observer.notice(sentence + ", so the results may not be those of a run never stopped");
    // A score on other data cannot be compared.
    for (const ValidationSet &set : validationSets)
      if (std::string key = "--valid=" + set.name; old.circumstances[key] != record.circumstances[key])
        old.best.erase(set.name);
    for (const std::string &name : llvm::make_first_range(old.best))
      record.circumstances.try_emplace("--valid=" + name, old.circumstances["--valid=" + name]);
    checkpointedStep = record.step = old.step;
    record.tally = std::move(old.tally);
    record.best = std::move(old.best);
  }

  void emitStep() const {
    StepOptions whole = stepOptions;
    whole.isStepFed = false;
    std::unique_ptr<Graph> step = std::move(
        buildStepsFor(StepShape{plan.batches.batchSize, MicroBatch::Any}, *options.graph, bindings, *data, whole)[0]);
    throwIf(writeFileAtomically(options.stepPath, [&](raw_ostream &out) { print(*step, out); }));
  }

  void emitPtx(std::vector<std::unique_ptr<Graph>> steps) const {
    if (std::error_code failure = llvm::sys::fs::create_directories(options.ptxDirectory))
      throwIf(error("cannot create {0}: {1}", options.ptxDirectory, failure.message()));
    std::vector<StepShape> shapes = plan.shapes();
    for (auto [step, shape] : llvm::zip_equal(steps, shapes)) {
      dropWritesToFeeds(*step, state->tensors());
      std::string ptx = throwIf(compileToPtx(std::move(step), state->tensors()));
      std::string path = gradus::format("{0}/{1}-{2}.ptx", options.ptxDirectory,
                                        shape.microBatch == MicroBatch::Early ? "early-batch" : "step", shape.rows);
      throwIf(writeFileAtomically(path, [&](raw_ostream &out) { out << ptx; }));
      observer.notice("wrote " + path);
    }
  }

  /// Gives the reason if the run has diverged.
  std::string takeSteps() {
    int64_t end = std::min(plan.totalSteps, options.stopAfter.value_or(plan.totalSteps));
    Clock::time_point begin = checkpointedAt = Clock::now();
    auto tick = [&](int64_t step, double loss, double samplesPerSecond) {
      double secondsPerStep = secondsOf(Clock::now() - begin) / (step - outcome.firstStep);
      observer.progress({step, end, loss, samplesPerSecond, secondsPerStep * (end - step)});
      return isCheckpointOverdue();
    };
    while (record.step < end && !observer.stopRequested) {
      int64_t reportAt = std::min(plan.totalSteps, options.reportEvery ? nextMultiple(record.step, *options.reportEvery)
                                                                       : plan.nextEpochEnd(record.step));
      int64_t checkpointAt = nextMultiple(record.step, options.checkpointEvery.value_or(MaxBatches));
      advance(std::min({end, reportAt, checkpointAt}), tick);
      if (!last.divergence.empty()) {
        publish(summarise(/*isExtra=*/true));
        return last.divergence;
      }
      if (record.step == reportAt)
        report();
      if (record.step == checkpointAt || isCheckpointOverdue())
        writeCheckpoint();
    }
    if (meters.samples > 0) {
      // This line changes nothing that a resumed run could see.
      Report extra = summarise(/*isExtra=*/true);
      if (!observer.stopRequested)
        for (ValidationSet &set : validationSets)
          llvm::append_range(extra.scores, set.evaluate());
      publish(std::move(extra));
    }
    return {};
  }

  void advance(int64_t end, Crew::Tick tick) {
    Clock::time_point begin = Clock::now();
    Crew::Stretch stretch = crew->runUntil(record.step, end, record.tally, observer.stopRequested, tick);
    double seconds = secondsOf(Clock::now() - begin);
    outcome.seconds += seconds;
    meters.runSeconds += seconds;
    meters.dataSeconds += stretch.dataSeconds;
    meters.samples += stretch.samples;
    if (std::exchange(record.step, stretch.step) != stretch.step)
      last = std::move(stretch.last);
  }

  Report summarise(bool isExtra) {
    Report report{.step = record.step,
                  .epochs = plan.epochsAt(record.step),
                  .loss = record.tally.mean(0),
                  .learningRate = last.learningRate.value_or(NAN),
                  .lossScale = last.lossScale,
                  .skipped = last.skipped,
                  .overflowed = record.tally.overflowed,
                  .runSeconds = meters.runSeconds,
                  .dataSeconds = meters.dataSeconds,
                  .samplesPerSecond = meters.samples / meters.runSeconds,
                  .isExtra = isExtra};
    for (auto [index, name] : llvm::enumerate(crew->metrics()))
      report.scores.push_back({"train." + name, record.tally.mean(index + 1)});
    if (options.reportPhases) {
      report.phaseSeconds = secondsByPhase(crew->profile());
      for (auto [seconds, reported] : llvm::zip(*report.phaseSeconds, reportedPhaseSeconds))
        seconds -= std::exchange(reported, seconds);
    }
    meters = {};
    return report;
  }

  void report() {
    Report report = summarise(/*isExtra=*/false);
    record.tally.clear();
    std::vector<StringRef> improved;
    for (ValidationSet &set : validationSets) {
      std::vector<Score> scores = set.evaluate();
      llvm::append_range(report.scores, scores);
      double loss = scores.front().value;
      if (std::isfinite(loss) && (!record.best.contains(set.name) || loss < record.best[set.name])) {
        record.best[set.name] = loss;
        improved.emplace_back(set.name);
      }
    }
    publish(std::move(report));
    if (checkpoints)
      for (StringRef name : improved)
        checkpoints->writeBest(name, *state, record);
  }

  void publish(Report report) {
    report.elapsedSeconds = secondsOf(Clock::now() - options.start);
    if (log)
      log->append(report);
    addToPlot(report);
    observer.report(report);
    outcome.lastReport = std::move(report);
  }

  void addToPlot(const Report &report) {
    if (!options.plotPath.empty())
      plot.add(report);
  }

  bool isCheckpointOverdue() const {
    return checkpoints && !options.checkpointEvery && Clock::now() - checkpointedAt > CheckpointPeriod;
  }

  /// Comes after the step's report and best checkpoints, since a resumed run does not make those again.
  void writeCheckpoint() {
    if (!checkpoints)
      return;
    if (log)
      log->sync();
    checkpoints->writeLast(*state, record);
    checkpointedStep = record.step;
    checkpointedAt = Clock::now();
    writePlot();
  }

  void writePlot() const {
    if (!options.plotPath.empty())
      throwIf(writeFileAtomically(options.plotPath, [&](raw_ostream &out) { plot.writeSvg(out); }));
  }

  void writeDrawings() const {
    writePlot();
    if (options.tracePath.empty())
      return;
    std::vector<ProgramProfile> programs = crew->profile();
    observer.profile(programs);
    throwIf(writeFileAtomically(options.tracePath, [&](raw_ostream &out) { writeChromeTrace(programs, out); }));
  }

  const TrainOptions &options;
  TrainObserver &observer;
  StepOptions stepOptions;
  Bindings bindings;
  StepPlan plan;

  // Each outlives those after it.
  std::optional<CheckpointDirectory> checkpoints;
  std::unique_ptr<Backend> backend;
  std::optional<RunState> state;
  std::optional<Dataset> data;
  std::optional<Crew> crew;
  std::list<ValidationSet> validationSets;

  RunRecord record;
  StepReport last;
  /// Since the last report.
  struct Meters {
    double runSeconds = 0;
    double dataSeconds = 0;
    int64_t samples = 0;
  } meters;
  std::array<double, 3> reportedPhaseSeconds{};
  std::optional<int64_t> checkpointedStep;
  Clock::time_point checkpointedAt;
  std::optional<LogFile> log;
  Plot plot;
  Outcome outcome;
};

} // namespace

Expected<Outcome> train(const TrainOptions &options, TrainObserver &observer) {
  Outcome outcome;
  auto trainer = std::make_unique<Trainer>(options, observer);
  if (Error failure = guarded([&] { outcome = trainer->run(); }))
    return failure;
  if (options.skipsTeardown)
    llvm::BuryPointer(std::move(trainer));
  return outcome;
}

} // namespace gradus
