#pragma once

#include "train/FedProgram.h"
#include "train/StepPlan.h"
#include "train/Tally.h"
#include "train/ranks/Ranks.h"
#include "train/report/Profile.h"

#include <atomic>

namespace gradus {

/// The workers that take a run's steps: one, or under Hogwild several at once over the same state. Each step's number
/// is drawn from one atomic counter, so every step is taken exactly once. Every failure throws a `Diagnostic`.
class Crew {
public:
  /// `steps` are the graphs for `plan.shapes()`. `hogwild` is the number of workers, or 0. With `ranks`, each
  /// takes its share of every batch, and all stop at the same step.
  Crew(std::vector<StepGraph> steps, const StepPlan &plan, const Dataset &data, Backend &backend, State &state,
       unsigned hogwild, Ranks *ranks);

  /// Called about ten times a second with the steps begun, and the mean loss and the samples a second since the last
  /// call. Gives true to make `runUntil` return early.
  using Tick = function_ref<bool(int64_t step, double loss, double samplesPerSecond)>;

  /// What one call of `runUntil` did.
  struct Stretch {
    /// The steps done now.
    int64_t step = 0;
    int64_t samples = 0;
    /// For which a worker waited for its batches, on average.
    double dataSeconds = 0;
    /// Of the last step, or of the one that diverged, which is then `step`.
    StepReport last;
  };

  /// Takes the steps after `done` up to `end`, and adds them to `tally`. All workers are at rest when it returns.
  Stretch runUntil(int64_t done, int64_t end, Tally &tally, const std::atomic<bool> &stopRequested, Tick tick);

  ArrayRef<std::string> metrics() const { return metricNames; }
  std::vector<ProgramProfile> profile() const;

private:
  struct Shift;
  struct alignas(CacheLine) Worker {
    std::vector<FedProgram> programs;
    /// The batches that are loaded and not yet counted, with their steps. A device works on them meanwhile.
    SmallVector<std::pair<FedProgram *, int64_t>, 8> loaded;
    Tally tally;
    Stretch stretch;
    std::optional<Diagnostic> failure;
  };

  /// Whether the workers are to begin no further step.
  bool isEnding(Shift &shift) const;
  void work(Worker &worker, Shift &shift, Tick tick);
  /// Gives the time at which the step's last batch was ready.
  Clock::time_point takeStep(Worker &worker, int64_t step);
  /// Counts loaded batches until `left` remain. Gives false if one diverged.
  static bool finishBatches(Worker &worker, size_t left);

  StepPlan plan;
  std::vector<StepShape> shapes;
  std::vector<std::string> metricNames;
  State &state;
  Ranks *ranks;
  /// The graph's own counters, which are set right whenever the workers rest.
  std::vector<SharedCounter> counters;
  std::vector<Worker> workers;

  /// The first worker's steps since the last tick.
  struct Window {
    Clock::time_point start = Clock::now();
    int64_t steps = 0;
    int64_t samples = 0;
    double loss = 0;
  } window;
};

} // namespace gradus
