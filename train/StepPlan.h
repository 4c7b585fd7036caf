#pragma once

#include "train/Session.h"
#include "train/TrainOptions.h"
#include "train/data/Batches.h"
#include "train/data/Dataset.h"

namespace gradus {

/// One of the graphs that a run needs.
struct StepShape {
  int64_t rows;
  MicroBatch microBatch;

  bool operator==(const StepShape &) const = default;
};

/// Which batches make which step. Steps take the batches in order, across the ends of epochs.
struct StepPlan {
  BatchPlan batches;
  int64_t microBatches = 1;
  int64_t totalSteps = 0;

  /// Throws a `Diagnostic`.
  static StepPlan of(const TrainOptions &options, const Dataset &data);

  StepShape shapeOf(int64_t batchNumber, const Batch &batch) const;
  /// Those of the whole run, also of steps that are done, so that a resumed run has the same state. Full ones first.
  std::vector<StepShape> shapes() const;
  /// The steps done when the first epoch to end after `step` has ended.
  int64_t nextEpochEnd(int64_t step) const;
  double epochsAt(int64_t step) const;
};

/// A step for each shape. Throws a `Diagnostic`, with notes where the data may be the cause.
Session::Steps buildStepsFor(ArrayRef<StepShape> shapes, const Session &session, const Dataset &data);

} // namespace gradus
