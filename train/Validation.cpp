#include "train/Validation.h"

#include "interpreter/Communicator.h"

namespace gradus {

ValidationSet::ValidationSet(std::string name, ArrayRef<std::string> files, const Graph &graph, Bindings model)
    : name(std::move(name)), data(files, graph, model, "--valid=" + this->name), graph(graph), model(std::move(model)) {
}

void ValidationSet::compile(int64_t batchSize, const StepOptions &options, Backend &backend, State &state) {
  plan = {.rows = data.rows(), .batchSize = std::min(batchSize, data.rows())};
  Ints sizes = {plan.batchSize};
  if (plan.shortSize())
    sizes.push_back(plan.shortSize());

  std::vector<StepGraph> graphs;
  for (int64_t rows : sizes) {
    try {
      graphs.push_back(StepGraph::evaluation(graph, data.bind(model, rows), options, backend));
    } catch (Diagnostic &failure) {
      failure.note({}, gradus::format("in evaluating a batch of {0} rows of --valid={1}", rows, name));
      data.explainMisfit(failure);
      throw;
    }
  }
  metrics = commonMetrics(graphs);
  for (auto [evaluation, rows] : llvm::zip(graphs, sizes))
    programs.emplace_back(std::move(evaluation), backend, state, data, plan, rows, metrics);
}

std::vector<Score> ValidationSet::evaluate(Communicator *ranks) {
  std::vector<double> sums(1 + metrics.size());
  int64_t first = ranks ? ranks->rank() : 0, stride = ranks ? ranks->size() : 1;
  for (int64_t number = first; number < plan.batchesPerEpoch(); number += stride) {
    Batch batch = plan.batch(number);
    FedProgram &program = programs[batch.count < plan.batchSize];
    program.load(batch, /*step=*/0);
    try {
      program.run(sums, /*weight=*/batch.count);
    } catch (Diagnostic &failure) {
      failure.note(
          {}, gradus::format("in rows {0} to {1} of --valid={2}", batch.first, batch.first + batch.count - 1, name));
      throw;
    }
  }
  if (ranks)
    ranks->sum(reinterpret_cast<std::byte *>(sums.data()), DType::Double, sums.size());
  std::vector<Score> scores;
  for (auto [index, sum] : llvm::enumerate(sums))
    scores.push_back({gradus::format("valid.{0}.{1}", name, index ? metrics[index - 1] : "loss"), sum / plan.rows});
  return scores;
}

} // namespace gradus
