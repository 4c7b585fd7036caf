#pragma once

#include "train/StepGraph.h"
#include "train/data/Batches.h"
#include "train/data/Dataset.h"

namespace gradus {

/// A compiled step or evaluation graph, with its feeds from a data set. Every failure throws a `Diagnostic`.
class FedProgram {
public:
  /// For batches of `rows`. `metrics` names the results that `accumulate` adds up after the loss.
  FedProgram(StepGraph step, Backend &backend, State &state, const Dataset &data, const BatchPlan &plan, int64_t rows,
             ArrayRef<std::string> metrics);

  /// `step` is the number of steps done, for a graph that is fed it. A program with a queue starts on the batch
  /// at once, and up to `queueLength` batches may be loaded before `run` is called for the first.
  void load(const Batch &batch, int64_t step);
  /// Runs on what was loaded, and adds the loss and the metrics, times `weight`, to `sums`.
  StepReport run(llvm::MutableArrayRef<double> sums, double weight);
  unsigned queueLength() const { return program->queueLength(); }
  int64_t workspaceBytes() const { return program->workspaceBytes(); }
  std::vector<KernelProfile> profile() const { return program->profile(); }

private:
  StepResults results;
  BatchPlan plan;
  std::vector<unsigned> metricPositions;
  std::optional<Feeder> feeder;
  llvm::MutableArrayRef<Tensor> feeds;
  std::optional<size_t> stepPosition;
  Tensor stepCount{DType::Long, {}};
  std::optional<size_t> rowsPosition;
  Tensor rowNumbers;
  std::unique_ptr<Program> program;
};

} // namespace gradus
