#include "train/FedProgram.h"

#include "train/ResidentData.h"

namespace gradus {

FedProgram::FedProgram(StepGraph step, Backend &backend, State &state, const Dataset &data, const BatchPlan &plan,
                       int64_t rows, ArrayRef<std::string> metrics)
    : results(step.outline.results), plan(plan) {
  for (const std::string &name : metrics)
    metricPositions.push_back(results.findMetric(name)->position);

  step.dropWritesToFeeds(state);
  keepDataInState(step, data, rows, backend, state);

  std::vector<const Column *> columns;
  for (const StepOutline::Input &input : step.outline.inputs) {
    if (state.contains(input.name))
      continue;
    const Column *column = data.column(input.name);
    if (input.name == StepCounterName)
      stepPosition = columns.size();
    else if (input.name == RowsName)
      rowsPosition = columns.size();
    else if (!column)
      throwIf(errorAt(input.location, "no file has a tensor named '{0}'", input.name));
    columns.push_back(column);
  }
  feeder.emplace(columns, plan, rows, [&backend](Feeder::Work work) { backend.runOnThreads(work); });
  if (rowsPosition)
    rowNumbers = Tensor(DType::Long, {rows});
  program = backend.findOrCompile(std::move(step.graph), state);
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

} // namespace gradus
