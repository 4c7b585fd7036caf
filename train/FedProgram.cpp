#include "train/FedProgram.h"

#include "train/ResidentData.h"

namespace gradus {

static const StepResults::Metric *findMetric(const StepResults &results, StringRef name) {
  const auto *found = llvm::find_if(results.metrics(), [&](const auto &metric) { return metric.name == name; });
  return found == results.metrics().end() ? nullptr : found;
}

void dropWritesToFeeds(Graph &graph, const State &state) {
  for (Node &node : llvm::make_early_inc_range(graph.body().nodes()))
    if (node.primitive() == Primitive::Write && !state.contains(node.input(0)->name))
      node.erase();
}

FedProgram::FedProgram(std::unique_ptr<Graph> graph, Backend &backend, State &state, const Dataset &data,
                       const BatchPlan &plan, int64_t rows, ArrayRef<std::string> metrics)
    : results(throwIf(StepResults::of(*graph))), plan(plan) {
  for (const std::string &name : metrics)
    metricPositions.push_back(findMetric(results, name)->position);

  dropWritesToFeeds(*graph, state);
  keepDataInState(*graph, data, rows, backend, state);

  std::vector<const Column *> columns;
  for (const Value *input : graph->body().inputs()) {
    if (state.contains(input->name))
      continue;
    const Column *column = data.column(input->name);
    if (input->name == StepCounterName)
      stepPosition = columns.size();
    else if (input->name == RowsName)
      rowsPosition = columns.size();
    else if (!column)
      throwIf(errorAt(input->location, "no file has a tensor named '{0}'", input->name));
    columns.push_back(column);
  }
  feeder.emplace(columns, plan, rows, [&backend](Feeder::Work work) { backend.runOnThreads(work); });
  if (rowsPosition)
    rowNumbers = Tensor(DType::Long, {rows});
  program = throwIf(backend.compile(std::move(graph), state));
}

void FedProgram::load(const Batch &batch, int64_t step) {
  feeds = feeder->load(batch);
  if (stepPosition) {
    *stepCount.dataAs<int64_t>() = step;
    feeds[*stepPosition] = stepCount;
  }
  if (rowsPosition) {
    plan.listRows(batch, 0, {rowNumbers.dataAs<int64_t>(), static_cast<size_t>(batch.count)});
    feeds[*rowsPosition] = rowNumbers;
  }
  if (queueLength())
    throwIf(program->start(feeds));
}

StepReport FedProgram::run(llvm::MutableArrayRef<double> sums, double weight) {
  ArrayRef<Tensor> values = throwIf(queueLength() ? program->finish() : program->run(feeds));
  StepReport report = results.read(values);
  sums.front() += weight * report.loss;
  for (auto [sum, position] : llvm::zip(sums.drop_front(), metricPositions))
    sum += weight * values[position].get(0).toDouble();
  return report;
}

std::vector<std::string> commonMetrics(ArrayRef<std::unique_ptr<Graph>> graphs) {
  std::vector<std::string> names;
  for (auto [index, graph] : llvm::enumerate(graphs)) {
    StepResults results = throwIf(StepResults::of(*graph));
    if (index == 0)
      for (const StepResults::Metric &metric : results.metrics())
        names.push_back(metric.name);
    std::erase_if(names, [&](const std::string &name) { return !findMetric(results, name); });
  }
  return names;
}

} // namespace gradus
