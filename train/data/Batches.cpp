#include "train/data/Batches.h"

#include "train/data/Permutation.h"

#include <numeric>

namespace gradus {

Batch BatchPlan::batch(int64_t number) const {
  int64_t perEpoch = batchesPerEpoch();
  int64_t first = number % perEpoch * batchSize;
  return {number / perEpoch, first, std::min(batchSize, rows - first)};
}

Feeder::Feeder(ArrayRef<const Column *> columns, const BatchPlan &plan, int64_t batchRows)
    : plan(plan), feeds(columns.size()), rows(batchRows) {
  for (auto [position, column] : llvm::enumerate(columns)) {
    if (column && column->hasRows())
      sources.push_back({column, position, Tensor(column->dtype(), column->typeOf(batchRows).sizes())});
    else if (column)
      feeds[position] = column->constant();
  }
}

void Feeder::listRows(const Batch &batch) {
  std::iota(rows.begin(), rows.end(), batch.first);
  if (plan.shuffleSeed)
    llvm::transform(rows, rows.begin(), Permutation(plan.rows, *plan.shuffleSeed, batch.epoch));
}

llvm::MutableArrayRef<Tensor> Feeder::load(const Batch &batch) {
  assert(batch.count == rows.size());
  bool listed = false;
  for (const auto &[column, position, buffer] : sources) {
    if (!plan.shuffleSeed && (feeds[position] = column->slice(batch.first, batch.count)))
      continue;
    if (!std::exchange(listed, true))
      listRows(batch);
    column->gather(rows, buffer);
    feeds[position] = buffer;
  }
  return feeds;
}

} // namespace gradus
