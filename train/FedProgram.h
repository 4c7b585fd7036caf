#pragma once

#include "interpreter/Backend.h"
#include "passes/step/StepState.h"
#include "train/data/Batches.h"
#include "train/data/Dataset.h"

namespace gradus {

/// A compiled step or evaluation graph, with its feeds from a data set. Every failure throws a `Diagnostic`.
class FedProgram {
public:
  /// For batches of `rows`. `metrics` names the results that `accumulate` adds up after the loss.
  FedProgram(std::unique_ptr<Graph> graph, Backend &backend, State &state, const Dataset &data, const BatchPlan &plan,
             int64_t rows, ArrayRef<std::string> metrics);

  /// `step` is the number of steps done, for a graph that is fed it.
  void load(const Batch &batch, int64_t step);
  /// Runs on what was loaded, and adds the loss and the metrics, times `weight`, to `sums`.
  StepReport run(llvm::MutableArrayRef<double> sums, double weight);
  std::vector<KernelProfile> profile() const { return program->profile(); }

private:
  StepResults results;
  std::vector<unsigned> metricPositions;
  std::optional<Feeder> feeder;
  llvm::MutableArrayRef<Tensor> feeds;
  std::optional<size_t> stepPosition;
  Tensor stepCount{DType::Long, {}};
  std::unique_ptr<Program> program;
};

/// The names of the metrics that all of `graphs` have. In a batch of one row, any result for each row looks like one.
std::vector<std::string> commonMetrics(ArrayRef<std::unique_ptr<Graph>> graphs);

} // namespace gradus
