#pragma once

#include "passes/step/StepOptions.h"
#include "train/FedProgram.h"
#include "train/report/Report.h"

namespace gradus {

/// A named data set, and the programs that evaluate every row of it. Every failure throws a `Diagnostic`.
class ValidationSet {
public:
  ValidationSet(std::string name, ArrayRef<std::string> files, const Graph &graph, Bindings model);
  ValidationSet(const ValidationSet &) = delete;
  ValidationSet &operator=(const ValidationSet &) = delete;

  void compile(int64_t batchSize, const StepOptions &options, Backend &backend, State &state);
  /// The loss, then the metrics: the means of the batches, weighted by their rows. With `ranks`, those take turns
  /// with whole batches.
  std::vector<Score> evaluate(Communicator *ranks);

  const std::string name;
  const Dataset data;

private:
  const Graph &graph;
  Bindings model;
  BatchPlan plan;
  std::vector<std::string> metrics;
  /// For the full batch, then for the short one if there is one.
  std::vector<FedProgram> programs;
};

} // namespace gradus
