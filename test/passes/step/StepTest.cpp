#include "ir/Parser.h"
#include "passes/step/Hogwild.h"
#include "test/passes/step/Graphs.h"
#include "test/passes/step/Stepper.h"

#include <gtest/gtest.h>

#include <set>

namespace gradus::test {
namespace {

using Kind = OptimizerOptions::Kind;

const StepOptions &wholeStep() {
  static const StepOptions options = {.optimizer = {.kind = Kind::None}};
  return options;
}

constexpr const char *Dropout = R"ir(
graph(%w : Tensor, %x : Tensor):
  %half : float = prim::Constant[value=0.5]()
  %true : bool = prim::Constant[value=1]()
  %kept = aten::dropout(%x, %half, %true)
  %product = aten::mul(%w, %kept)
  %loss = aten::sum(%product)
  return (%loss))ir";

/// Each mask gives these another sum.
Tensors powersOfTwo() {
  Numbers x;
  for (int bit = 0; bit < 40; ++bit)
    x.push_back(int64_t{1} << bit);
  return {{"x", tensorOf(DType::Double, {40}, x)}};
}

TEST(Step, DrawsAnotherMaskForEachSeedStepAndMicroBatch) {
  auto masksFor = [](int64_t seed) {
    Stepper stepper(Dropout, {{"w", floats({1})}}, {powersOfTwo()},
                    {.optimizer = {.learningRate = 0}, .microBatches = 3, .seed = seed});
    Numbers masks;
    for (int run = 0; run < 9; ++run)
      masks.push_back(stepper.run(powersOfTwo()).loss);
    EXPECT_EQ(stepper.evaluate(powersOfTwo()), 0x1p40 - 1);
    return masks;
  };
  std::set<double> distinct;
  for (int64_t seed : {0, 1, 2})
    for (double mask : masksFor(seed))
      distinct.insert(mask);
  EXPECT_EQ(distinct.size(), 27);
  EXPECT_EQ(masksFor(1), masksFor(1));
}

TEST(Step, ReadBackFromItsTextTrainsAlike) {
  Tensors model = {{"w", tensorOf(DType::Half, {4}, {1, 2, 3, 4})}}, batch = {{"x", floats({1, -2, 3, 0.1})}};
  for (Kind kind : {Kind::Sgd, Kind::AdamW, Kind::Adagrad}) {
    StepOptions options{.optimizer = {.kind = kind,
                                      .learningRate = 0.1,
                                      .momentum = 0.9,
                                      .maxGradientNorm = 1,
                                      .schedule = {.kind = Schedule::Kind::Cosine, .totalSteps = 6}},
                        .lossScale = {.kind = LossScaleOptions::Kind::Dynamic, .initial = 0x1p16, .growthInterval = 2},
                        .microBatches = 2,
                        .seed = 5};
    Stepper built(Dropout, model, {batch}, options);
    Stepper read(built.printed(), model, {batch}, wholeStep());
    for (int run = 0; run < 12; ++run) {
      StepReport a = built.run(batch), b = read.run(batch);
      EXPECT_EQ(std::tie(a.loss, a.learningRate, a.lossScale, a.skipped, a.overflowed),
                std::tie(b.loss, b.learningRate, b.lossScale, b.skipped, b.overflowed));
    }
    EXPECT_EQ(built["w"], read["w"]);
    EXPECT_NE(built["w"], numbersOf(model["w"]));
    EXPECT_NE(failureOf([&] { read.evaluate(batch); }).find("draws random numbers"), std::string::npos);
    EXPECT_NE(built["gradus.skipped"], Numbers{0});
    EXPECT_NE(failureOf([&] { Stepper twice(built.printed(), model, {batch}, {}); }).find("--optimizer=none"),
              std::string::npos);
  }
}

TEST(Step, IsEvaluatedWithoutItsUpdate) {
  Tensors model = {{"w", floats({3})}}, batch = {{"x", floats({2})}};
  Stepper built(DotProduct, model, {batch},
                {.optimizer = {.kind = Kind::Adam}, .lossScale = {.kind = LossScaleOptions::Kind::Dynamic}});
  Stepper read(built.printed(), model, {batch}, wholeStep());
  EXPECT_EQ(read.evaluate(batch), 6);
  EXPECT_EQ(read["w"], Numbers{3});
}

TEST(Step, UpdatesWhatTheForwardPassLeftInAParameter) {
  const char *graph = R"ir(
graph(%w : Tensor, %x : Tensor):
  %one : float = prim::Constant[value=1.]()
  %data = aten::detach(%w)
  %clamped = aten::clamp_max_(%data, %one)
  %product = aten::mul(%w, %x)
  %loss = aten::sum(%product)
  return (%loss))ir";
  for (DType dtype : {DType::Float, DType::Half}) {
    Tensors batch = {{"x", floats({1, 1})}};
    Stepper stepper(graph, {{"w", tensorOf(dtype, {2}, {5, 0})}}, {batch}, {.optimizer = {.learningRate = 0.5}});
    stepper.run(batch);
    EXPECT_EQ(stepper["w"], (Numbers{0.5, -0.5}));
  }
}

TEST(Hogwild, TheFedStepDecidesTheRate) {
  Tensors batch = {{"x", floats({1})}};
  Stepper stepper(DotProduct, {{"w", floats({0})}}, {batch},
                  {.optimizer = {.learningRate = 1, .schedule = {.kind = Schedule::Kind::Exponential, .gamma = 0.5}},
                   .isStepFed = true});
  batch["gradus.step"] = Tensor::full(DType::Long, {}, 3);
  EXPECT_EQ(stepper.run(batch).learningRate, 0.125);
  EXPECT_FALSE(stepper.state->contains(StepCounterName));
}

TEST(Hogwild, AnAtomicCounterLosesNoTickInAnyOrder) {
  const char *graph = R"ir(
graph(%mutex : Tensor, %count : Tensor, %x : Tensor):
  %first = gradus::atomic_iter_(%mutex, %count)
  %second = gradus::atomic_iter_(%mutex, %count)
  %loss = aten::mul(%x, %count)
  return (%loss))ir";
  StepOptions options = wholeStep();
  options.isStepFed = true;
  Tensors batch = {{"x", floats({1})}};
  Stepper stepper(graph, {{"mutex", Tensor(DType::Byte, {0})}, {"count", longs({10})}}, {batch}, options);
  for (int step : {2, 0, 1}) {
    batch["gradus.step"] = Tensor::full(DType::Long, {}, step);
    EXPECT_EQ(stepper.run(batch).loss, 12 + 2 * step);
  }
  std::vector<SharedCounter> counters = sharedCounters(*throwIf(readGraph("step.ir", stepper.printed())));
  ASSERT_EQ(counters.size(), 1);
  EXPECT_EQ(counters[0].name, "count");
  EXPECT_EQ(counters[0].valueAfter(3, stepper.state->get(counters[0].origin)), longs({16}));
}

} // namespace
} // namespace gradus::test
