#include "train/StepPlan.h"
#include "train/data/Permutation.h"

#include "llvm/ADT/Sequence.h"

#include <gtest/gtest.h>
#include <numeric>

namespace gradus {
namespace {

std::vector<int64_t> orderOf(int64_t size, int64_t seed, int64_t epoch) {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  llvm::transform(order, order.begin(), Permutation(size, seed, epoch));
  return order;
}

TEST(Permutation, TakesEveryRowOnce) {
  for (int64_t size : {1, 2, 3, 63, 64, 65, 1000, 4096, 4097}) {
    std::vector<int64_t> order = orderOf(size, size, 3);
    llvm::sort(order);
    EXPECT_TRUE(llvm::equal(order, llvm::seq(size))) << size;
  }
}

TEST(Permutation, MakesAllOrdersAboutEquallyLikely) {
  constexpr int Orders = 24, Expected = 500;
  std::map<std::vector<int64_t>, int> counts;
  for (int epoch = 0; epoch < Orders * Expected; ++epoch)
    ++counts[orderOf(4, 0, epoch)];
  ASSERT_EQ(counts.size(), Orders);
  double chiSquare = 0;
  for (int count : llvm::make_second_range(counts))
    chiSquare += (count - Expected) * (count - Expected) / double{Expected};
  // The 99.9th percentile for 23 degrees of freedom.
  EXPECT_LT(chiSquare, 49.7);
}

TEST(Permutation, SpreadsNeighboursOverAHugeSet) {
  constexpr int64_t Size = 3'000'000'000'000;
  Permutation shuffle(Size, 1, 0);
  std::array<int, 10> tenths{};
  for (int64_t position = 0; position < 10000; ++position)
    ++tenths.at(shuffle(position) / (Size / 10));
  for (int count : tenths)
    EXPECT_NEAR(count, 1000, 120);
}

TEST(Feeder, CopiesOnlyABatchThatSpansShards) {
  Tensor first = Tensor::of(DType::Long, {3}, {0, 1, 2}), second = Tensor::of(DType::Long, {3}, {3, 4, 5});
  Column column(first, "first");
  column.append("x", second, "second");
  BatchPlan plan{.rows = 6, .batchSize = 2};
  Feeder feeder({&column}, plan, 2);
  EXPECT_EQ(feeder.load(plan.batch(0))[0].data(), first.data());
  EXPECT_TRUE(feeder.load(plan.batch(1))[0] == Tensor::of(DType::Long, {2}, {2, 3}));
  EXPECT_EQ(feeder.load(plan.batch(2))[0].data(), second.rows(1, 2).data());
}

TEST(Feeder, GathersTheSameBatchOnAnyNumberOfThreads) {
  Tensor data(DType::Long, {50, 1024});
  std::iota(data.dataAs<int64_t>(), data.dataAs<int64_t>() + data.numel(), 0);
  Column column(data, "file");
  BatchPlan plan{.rows = 50, .batchSize = 20, .shuffleSeed = 1};
  Feeder alone({&column}, plan, 20);
  for (unsigned count : {2, 7, 64}) {
    bool wasShared = false;
    Feeder shared({&column}, plan, 20, [&](Feeder::Work work) {
      wasShared = true;
      for (unsigned index = count; index--;)
        work(index, count);
    });
    EXPECT_TRUE(shared.load(plan.batch(1))[0] == alone.load(plan.batch(1))[0]);
    EXPECT_TRUE(wasShared);
  }
}

TEST(Column, ConvertsWithinACategoryAsScalarsDo) {
  for (DType from : allDTypes()) {
    for (DType to : allDTypes()) {
      if (categoryOf(from) != categoryOf(to))
        continue;
      Tensor source = Tensor::of(from, {3}, {-3, 0, 100.7}), batch(to, {3});
      Column column(source, "file");
      column.convertTo(to);
      column.gather({2, 0, 1}, batch.data());
      EXPECT_TRUE(batch == Tensor::of(to, {3}, {source.get(2), source.get(0), source.get(1)}))
          << nameOf(from).str() << " to " << nameOf(to).str();
    }
  }
}

/// Walks every batch of the run.
void checkAgainstWalk(const StepPlan &plan) {
  std::vector<StepShape> shapes = plan.shapes(), met;
  int64_t reported = 0;
  for (int64_t number = 0; number < plan.totalSteps * plan.microBatches; ++number) {
    Batch batch = plan.batches.batch(number);
    met.push_back(plan.shapeOf(number, batch));
    ASSERT_TRUE(llvm::is_contained(shapes, met.back()));
    int64_t step = number / plan.microBatches + 1;
    if (batch.first + batch.count == plan.batches.rows && step > reported) {
      ASSERT_EQ(plan.nextEpochEnd(std::exchange(reported, step)), step);
    }
  }
  for (const StepShape &shape : shapes)
    EXPECT_TRUE(shape.rows == plan.batches.batchSize || llvm::is_contained(met, shape));
}

TEST(StepPlan, KnowsTheShapesAndEpochsOfARunInAdvance) {
  for (int64_t rows = 3; rows <= 13; ++rows)
    for (int64_t microBatches = 1; microBatches <= 6; ++microBatches)
      for (int64_t steps = 1; steps <= 8; ++steps)
        checkAgainstWalk({{.rows = rows, .batchSize = 3}, microBatches, steps});
}

} // namespace
} // namespace gradus
