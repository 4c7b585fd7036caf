#pragma once

#include "train/TrainOptions.h"
#include "train/report/Profile.h"
#include "train/report/Report.h"

#include <atomic>

namespace gradus {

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
};

/// Hears how a run goes, always on the thread that called `train`.
class TrainObserver {
public:
  virtual ~TrainObserver() = default;
  /// Something that the user should know, and that does not end the run.
  virtual void notice(StringRef /*text*/) {}
  /// About ten times a second.
  virtual void progress(const Progress &) {}
  virtual void report(const Report &) {}
  /// At the end, if `TrainOptions::tracePath` is set.
  virtual void profile(ArrayRef<ProgramProfile>) {}

  /// Makes the run finish its step, save and return. Any thread or signal handler may set it.
  std::atomic<bool> stopRequested = false;
};

/// Runs the whole of a training: loads, compiles, steps, validates and saves. A run that diverges is an error.
Expected<Outcome> train(const TrainOptions &options, TrainObserver &observer);

} // namespace gradus
