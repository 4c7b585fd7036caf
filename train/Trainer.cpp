#include "train/Trainer.h"

#include "ir/Printer.h"
#include "train/Crew.h"
#include "train/OutputPaths.h"
#include "train/PtxFiles.h"
#include "train/Settings.h"
#include "train/Validation.h"
#include "train/files/AtomicFile.h"
#include "train/ranks/RankOptions.h"
#include "train/report/LogFile.h"
#include "train/report/Plot.h"

#include "llvm/Support/BuryPointer.h"

#include <cmath>
#include <list>

namespace gradus {
namespace {

/// The most work that a crash loses when no period in steps is given.
constexpr std::chrono::minutes CheckpointPeriod{10};

int64_t nextMultiple(int64_t step, int64_t period) { return (step / period + 1) * period; }

SessionOptions sessionOptionsOf(const TrainOptions &options) {
  SessionOptions session = options;
  if (!options.ptxDirectory.empty()) {
    session.backendName = "cpu";
    session.step.precision.isPrecisionNative = isLowPrecision(session.step.precision.precision);
  }
  return session;
}

class Trainer {
public:
  /// `ranks` is null in one process.
  Trainer(const TrainOptions &options, TrainObserver &hearer, Ranks *ranks)
      : options(options), ranks(ranks), observer(leads() ? hearer : nobody), stopRequested(hearer.stopRequested),
        session(sessionOptionsOf(options)) {}

  Outcome run() {
    prepare();
    outcome = {
        .firstStep = record.step, .step = record.step, .totalSteps = plan.totalSteps, .hasTrained = crew && leads()};
    // Stopping a run that has not begun, perhaps a mistyped one, changes no file.
    if (isStopping() || !crew)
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
      session.state().saveModel(options.savePath, record.step);
    writeDrawings();
    outcome.step = record.step;
    return outcome;
  }

private:
  bool leads() const { return !ranks || ranks->leads(); }
  /// All ranks get the same answer.
  bool isStopping() const { return ranks ? ranks->any(stopRequested) : stopRequested.load(); }

  /// Does all that can be refused, and changes no file.
  void prepare() {
    if (!options.checkpointDirectory.empty() && leads())
      checkpoints.emplace(options.checkpointDirectory);
    if (leads())
      checkOutputPaths(options);

    std::optional<Checkpoint> resumed;
    if (options.resume && !options.checkpointDirectory.empty() &&
        CheckpointDirectory::hasLast(options.checkpointDirectory))
      resumed = readCheckpoint(options.checkpointDirectory);
    Model model = resumed ? std::move(resumed->model) : Model::load(options, session.backend());
    uint64_t modelHash = ranks ? fingerprint(model) : 0;
    session.load(std::move(model));
    openData();
    session.setLength(plan.totalSteps);
    describeRun();
    if (resumed)
      continueFrom(*resumed);
    if (ranks)
      requireOneRun(*ranks, options, record, modelHash);

    Session::Steps steps = buildStepsFor(plan.shapes(), session, *data);
    session.declareAll(steps);
    State &state = session.state().tensors();
    if (!options.ptxDirectory.empty()) {
      for (auto [step, shape] : llvm::zip_equal(steps.graphs, plan.shapes()))
        observer.notice("wrote " + writePtx(std::move(step), shape, state, options.ptxDirectory));
      return;
    }
    crew.emplace(std::move(steps.graphs), plan, *data, session.backend(), state, options.hogwild, ranks);
    for (ValidationSet &set : validationSets)
      set.compile(validationBatchSize(), session.options().step, session.backend(), state);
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
    data.emplace(options.dataFiles, *options.graph, session.bindings(), "--data");
    if (options.shuffle)
      data->expectShuffling();
    plan = StepPlan::of(options, *data);
    const Graph &evaluated = options.validationGraph ? *options.validationGraph : *options.graph;
    for (const auto &[name, files] : options.validationFiles) {
      Bindings model = session.bindings();
      model.settings = settingsFor(evaluated, options);
      validationSets.emplace_back(name, files, evaluated, std::move(model));
    }
  }

  /// Not `plan`'s, which is cut to the rows of the training set.
  int64_t validationBatchSize() const { return options.batchSize ? *options.batchSize : *data->declaredBatchSize(); }

  void describeRun() {
    if (!checkpoints && !ranks)
      return;
    auto spell = [](bool value) { return value ? "true" : "false"; };
    session.describe();
    record.options.insert({{"--data", data->fingerprint()},
                           {"--batch-size", std::to_string(plan.batches.batchSize)},
                           {"--drop-last", spell(options.dropLast)},
                           {"--shuffle", spell(options.shuffle)}});
    record.circumstances["the number of ranks"] = std::to_string(ranks ? ranks->size() : 1);
    for (const ValidationSet &set : validationSets)
      record.circumstances["--valid=" + set.name] = set.data.fingerprint();
  }

  void continueFrom(Checkpoint &checkpoint) {
    RunRecord &old = checkpoint.record;
    session.requireSameRun(checkpoint);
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
    session.continueFrom(checkpoint);
    checkpointedStep = record.step;
  }

  void emitStep() const {
    StepOptions whole = session.options().step;
    whole.isStepFed = false;
    StepVariant variant{data->bind(session.bindings(), plan.batches.batchSize)};
    std::unique_ptr<Graph> step = std::move(throwIf(buildSteps(*options.graph, variant, whole)).front());
    throwIf(writeFileAtomically(options.stepPath, [&](raw_ostream &out) { print(*step, out); }));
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
    while (record.step < end && !isStopping()) {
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
      if (!isStopping())
        for (ValidationSet &set : validationSets)
          llvm::append_range(extra.scores, set.evaluate(ranks));
      publish(std::move(extra));
    }
    return {};
  }

  void advance(int64_t end, Crew::Tick tick) {
    Clock::time_point begin = Clock::now();
    Crew::Stretch stretch = crew->runUntil(record.step, end, record.tally, stopRequested, tick);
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
      std::vector<Score> scores = set.evaluate(ranks);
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
        checkpoints->writeBest(name, session.state(), record);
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
    checkpoints->writeLast(session.state(), record);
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
    std::string table;
    llvm::raw_string_ostream tableOut(table);
    printProfile(programs, tableOut);
    observer.profile(table);
    throwIf(writeFileAtomically(options.tracePath, [&](raw_ostream &out) { writeChromeTrace(programs, out); }));
  }

  const TrainOptions &options;
  Ranks *ranks;
  TrainObserver nobody;
  TrainObserver &observer;
  const std::atomic<bool> &stopRequested;
  StepPlan plan;

  // Each outlives those after it.
  std::optional<CheckpointDirectory> checkpoints;
  Session session;
  std::optional<Dataset> data;
  std::optional<Crew> crew;
  std::list<ValidationSet> validationSets;

  RunRecord &record = session.record;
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
  TrainOptions own = options;
  std::unique_ptr<Ranks> ranks;
  std::unique_ptr<Trainer> trainer;
  if (writesToStandardOutput(options))
    observer.takeStandardOutput();
  Error failure = guarded([&] {
    ranks = options.ownsProcess ? Ranks::join() : nullptr;
    if (ranks)
      own = optionsOfRank(options, *ranks);
    trainer = std::make_unique<Trainer>(own, observer, ranks.get());
    outcome = trainer->run();
  });
  // After a failure, exchanges may still be on their way into the trainer's memory.
  if (ranks || (options.ownsProcess && !failure))
    llvm::BuryPointer(std::move(trainer));
  if (ranks)
    failure = ranks->leave(std::move(failure));
  if (failure)
    return failure;
  return outcome;
}

} // namespace gradus
