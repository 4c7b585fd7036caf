#pragma once

#include "graph.hpp"

#include <array>
#include <atomic>
#include <chrono>

namespace gradus::api {

/// A number under its key in the log: `valid.test.loss`, `train.accuracy`.
struct Score {
  std::string key;
  double value;
};

/// What a run says about the steps since its last report.
struct Report {
  /// The steps done.
  int64_t step = 0;
  double epochs = 0;
  double loss = 0;
  /// NaN where a step written by hand does not report it.
  double learningRate = 0;
  double lossScale = 1;
  int64_t skipped = 0;
  /// The parameter whose gradient made the first of these steps skip its update, if one did.
  std::string overflowed;
  /// The graph's other results on the training batches, then all results on each validation set.
  std::vector<Score> scores;

  /// Since the process began.
  double elapsedSeconds = 0;
  /// Spent on these steps, without validation and checkpoints.
  double runSeconds = 0;
  double dataSeconds = 0;
  double samplesPerSecond = 0;
  /// Forward, backward and update.
  std::optional<std::array<double, 3>> phaseSeconds;

  /// Whether this is only due to a stop, so that a run never stopped has no such report.
  bool isExtra = false;
};

/// Where a run stands between two reports.
struct Progress {
  int64_t step = 0;
  /// The step at which this process will stop.
  int64_t lastStep = 0;
  /// The mean of the latest steps.
  double loss = 0;
  double samplesPerSecond = 0;
  double secondsLeft = 0;
};

struct Outcome {
  /// The steps done before this process, and now.
  int64_t firstStep = 0;
  int64_t step = 0;
  int64_t totalSteps = 0;
  /// Spent on steps.
  double seconds = 0;
  /// The last report that this process made.
  std::optional<Report> lastReport;
  /// False where there is nothing to sum up, as when the options only ask for kernels.
  bool hasTrained = true;
};

/// Hears how a run goes, always on the thread that called `train`.
class GRADUS_API TrainObserver {
public:
  virtual ~TrainObserver() = default;
  /// Comes before all else, if one of the run's files goes to standard output.
  virtual void takeStandardOutput() {}
  /// Something that the user should know, and that does not end the run.
  virtual void notice(std::string_view /*text*/) {}
  /// About ten times a second.
  virtual void progress(const Progress &) {}
  virtual void report(const Report &) {}
  /// At the end, with the option `profile`: the table of kernels.
  virtual void profile(std::string_view /*text*/) {}

  /// Makes the run finish its step, save and return. Any thread or signal handler may set it.
  std::atomic<bool> stopRequested = false;
};

/// How a run stands to the process that it is in.
struct Host {
  /// What elapsed times count from.
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  /// For a process that exists only for this run: a finished run frees nothing, and keeps its threads, files and lock.
  /// Only such a process joins the other ranks that `mpirun` has started.
  bool ownsProcess = false;
};

/// Runs the whole of a training from files, as `gradus-train` does: loads, compiles, steps, validates and saves. A run
/// that diverges is an error.
GRADUS_API Outcome train(const Graph &graph, const Options &options, TrainObserver &observer, const Host &host = {});

} // namespace gradus::api
