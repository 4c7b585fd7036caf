#include "train/StepPlan.h"

#include <numeric>

namespace gradus {

StepPlan StepPlan::of(const TrainOptions &options, const Dataset &data) {
  std::optional<int64_t> batchSize = options.batchSize ? options.batchSize : data.declaredBatchSize();
  if (!batchSize)
    throwIf(error("the types of the graph's inputs do not give a batch size: pass --batch-size=N"));
  if (options.dropLast && *batchSize > data.rows())
    throwIf(error("--drop-last leaves no batch: --data has {0} rows, and a batch takes {1}", data.rows(), *batchSize));

  StepPlan plan{{data.rows(), std::min(*batchSize, data.rows()), options.dropLast}, options.step.microBatches};
  if (options.shuffle)
    plan.batches.shuffleSeed = options.step.seed;
  int64_t perEpoch = plan.batches.batchesPerEpoch();
  if (plan.microBatches > MaxBatches ||
      (options.steps ? *options.steps > MaxBatches / plan.microBatches : options.epochs > MaxBatches / perEpoch))
    throwIf(error("the run is longer than the limit of {0} batches", MaxBatches));
  plan.totalSteps =
      options.steps ? *options.steps : llvm::divideCeilSigned(options.epochs * perEpoch, plan.microBatches);
  return plan;
}

StepShape StepPlan::shapeOf(int64_t batchNumber, const Batch &batch) const {
  if (microBatches == 1)
    return {batch.count, MicroBatch::Any};
  return {batch.count, (batchNumber + 1) % microBatches ? MicroBatch::Early : MicroBatch::Last};
}

std::vector<StepShape> StepPlan::shapes() const {
  std::vector<StepShape> needed;
  if (microBatches == 1)
    needed = {{batches.batchSize, MicroBatch::Any}};
  else
    needed = {{batches.batchSize, MicroBatch::Last}, {batches.batchSize, MicroBatch::Early}};
  if (!batches.shortSize())
    return needed;
  // The short batch of the first epoch, and of the first epoch that ends with a step.
  int64_t perEpoch = batches.batchesPerEpoch();
  for (int64_t epochs : {int64_t{1}, microBatches / std::gcd(microBatches, perEpoch)}) {
    if (epochs > totalSteps * microBatches / perEpoch)
      break;
    int64_t number = epochs * perEpoch - 1;
    if (StepShape shape = shapeOf(number, batches.batch(number)); !llvm::is_contained(needed, shape))
      needed.push_back(shape);
  }
  return needed;
}

int64_t StepPlan::nextEpochEnd(int64_t step) const {
  int64_t perEpoch = batches.batchesPerEpoch();
  return llvm::divideCeilSigned((step * microBatches / perEpoch + 1) * perEpoch, microBatches);
}

double StepPlan::epochsAt(int64_t step) const {
  return static_cast<double>(step * microBatches) / static_cast<double>(batches.batchesPerEpoch());
}

Session::Steps buildStepsFor(ArrayRef<StepShape> shapes, const Session &session, const Dataset &data) {
  std::vector<StepVariant> variants;
  for (const StepShape &shape : shapes)
    variants.push_back({data.bind(session.bindings(), shape.rows), shape.microBatch});
  try {
    return session.buildSteps(variants);
  } catch (Diagnostic &failure) {
    if (shapes.back().rows != shapes.front().rows &&
        !llvm::errorToBool(guarded([&] { session.buildSteps(variants.front()); })))
      failure.note({}, gradus::format("this is in an epoch's last batch, whose size is {0} and not {1}; --drop-last "
                                      "leaves it out",
                                      shapes.back().rows, shapes.front().rows));
    else
      data.explainMisfit(failure);
    throw;
  }
}

} // namespace gradus
