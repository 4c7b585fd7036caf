#include "train/data/Batches.h"

#include "ir/Memory.h"
#include "train/data/Permutation.h"

namespace gradus {

/// Finding a row takes about as long as copying this many bytes.
static constexpr int64_t MissCost = 256;
/// Less is done before other threads could start.
static constexpr int64_t MinSharedCost = 32 << 10;

Batch BatchPlan::batch(int64_t number) const {
  int64_t perEpoch = batchesPerEpoch();
  int64_t first = number % perEpoch * batchSize;
  return {number / perEpoch, first, std::min(batchSize, rows - first)};
}

void BatchPlan::listRows(const Batch &batch, int64_t first, llvm::MutableArrayRef<int64_t> list) const {
  for (auto [index, position] : llvm::enumerate(list))
    position = std::min<int64_t>(batch.first + first + index, batch.last);
  if (shuffleSeed)
    llvm::transform(list, list.begin(), Permutation(rows, *shuffleSeed, batch.epoch));
}

Feeder::Feeder(ArrayRef<const Column *> columns, const BatchPlan &plan, int64_t batchRows, Threads threads)
    : plan(plan), threads(std::move(threads)), feeds(columns.size()) {
  claimMemory(batchRows * sizeof(int64_t));
  rows.resize(batchRows);
  for (auto [position, column] : llvm::enumerate(columns)) {
    if (!column)
      continue;
    if (!column->hasRows()) {
      feeds[position] = column->constant();
      continue;
    }
    sources.push_back({column, position, Tensor(column->dtype(), column->typeOf(batchRows).sizes())});
  }
}

void Feeder::gather(const Batch &batch, int64_t begin, int64_t end) {
  llvm::MutableArrayRef<int64_t> some(rows.data() + begin, end - begin);
  plan.listRows(batch, begin, some);
  for (const Source &source : sources)
    if (source.isGathered)
      source.column->gather(some, source.buffer.data() + begin * source.column->rowBytes());
}

llvm::MutableArrayRef<Tensor> Feeder::load(const Batch &batch) {
  assert(batch.count == rows.size());
  int64_t cost = 0;
  for (auto &[column, position, buffer, isGathered] : sources) {
    isGathered = plan.shuffleSeed || batch.first + batch.count - 1 > batch.last ||
                 !(feeds[position] = column->slice(batch.first, batch.count));
    if (!isGathered)
      continue;
    feeds[position] = buffer;
    cost += batch.count * (column->rowBytes() + MissCost);
  }
  if (threads && cost >= MinSharedCost)
    threads([&](unsigned index, unsigned count) {
      gather(batch, batch.count * index / count, batch.count * (index + 1) / count);
    });
  else if (cost > 0)
    gather(batch, 0, batch.count);
  return feeds;
}

} // namespace gradus
