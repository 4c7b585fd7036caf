#include "passes/step/LossScale.h"
#include "test/passes/step/Graphs.h"
#include "test/passes/step/Stepper.h"

#include <gtest/gtest.h>

#include <cmath>

namespace gradus::test {
namespace {

using Kind = LossScaleOptions::Kind;

Tensors row(double x) { return {{"x", floats({x})}}; }

Stepper scaled(LossScaleOptions scale, OptimizerOptions optimizer = {}) {
  return {DotProduct,
          {{"w", floats({1})}},
          {row(0)},
          {.precision = {.precision = DType::Half}, .optimizer = std::move(optimizer), .lossScale = scale}};
}

Numbers scalesFor(Stepper &stepper, const Numbers &rows) {
  Numbers scales;
  for (double x : rows)
    scales.push_back(stepper.run(row(x)).lossScale);
  return scales;
}

TEST(LossScale, ASkippedFirstStepDoesNotStartMomentum) {
  Stepper stepper = scaled({.kind = Kind::Dynamic}, {.learningRate = 0.1, .momentum = 0.9, .dampening = 0.5});
  EXPECT_EQ(scalesFor(stepper, {INFINITY, 1, 1}), (Numbers{128, 64, 64}));
  expectNear(stepper["w"], {0.76});
  EXPECT_EQ(stepper["gradus.skipped"], Numbers{1});
}

TEST(LossScale, GrowsAfterCleanStepsInARowUpToTheCeiling) {
  Stepper stepper = scaled({.kind = Kind::Dynamic, .initial = 8, .growthInterval = 2, .ceiling = 16});
  EXPECT_EQ(scalesFor(stepper, {1, NAN, 1, 1, 1, 1, 1, 1, 1}), (Numbers{8, 8, 4, 4, 8, 8, 16, 16, 16}));
}

TEST(LossScale, MayGrowByAddition) {
  Stepper stepper = scaled({.kind = Kind::Dynamic, .initial = 8, .growthInterval = 3, .increment = 2});
  EXPECT_EQ(scalesFor(stepper, {1, 1, 1, 1, NAN, 1}), (Numbers{8, 10, 12, 24, 26, 13}));
}

TEST(LossScale, StaysFinite) {
  Stepper stepper = scaled({.kind = Kind::Dynamic, .initial = 0x1p127, .growthInterval = 1}, {.learningRate = 1});
  EXPECT_EQ(scalesFor(stepper, {0.25, 0.25}), (Numbers{0x1p127, 0x1p127}));
  EXPECT_EQ(stepper["w"], Numbers{0.5});
}

TEST(LossScale, AnOverflowAtTheFloorEndsTheRunWithTheWeightsIntact) {
  Stepper stepper = scaled({.kind = Kind::Dynamic});
  for (int halvings = 0; halvings < 21; ++halvings)
    ASSERT_EQ(stepper.run(row(NAN)).divergence, "");
  StepReport report = stepper.run(row(NAN));
  EXPECT_EQ(report.lossScale, 0x1p-14);
  EXPECT_NE(report.divergence.find("loss scale at its floor"), std::string::npos);
  EXPECT_EQ(stepper["gradus.loss_scale"], Numbers{0x1p-14});
  EXPECT_EQ(stepper["w"], Numbers{1});
}

TEST(LossScale, TooManySkipsInARowEndTheRun) {
  Stepper stepper = scaled({.kind = Kind::Static});
  EXPECT_EQ(scalesFor(stepper, {NAN, 1}), (Numbers{128, 128}));
  for (int skips = 1; skips < MaxSkipsInARow; ++skips)
    ASSERT_EQ(stepper.run(row(NAN)).divergence, "");
  EXPECT_NE(stepper.run(row(NAN)).divergence.find("1000 updates in a row"), std::string::npos);
}

TEST(LossScale, WithoutItALossThatIsNotFiniteEndsTheRun) {
  Stepper stepper = scaled({});
  EXPECT_EQ(stepper.run(row(1)).divergence, "");
  EXPECT_EQ(stepper.run(row(-INFINITY)).divergence, "the loss is -inf");
}

TEST(LossScale, NamesTheFirstGradientToOverflow) {
  const char *graph = R"ir(
graph(%late : Tensor, %early : Tensor, %x : Tensor, %y : Tensor):
  %a = aten::mul(%early, %x)
  %b = aten::add(%a, %late)
  %c = aten::mul(%b, %y)
  %loss = aten::sum(%c)
  return (%loss))ir";
  auto batch = [](double x, double y) { return Tensors{{"x", floats({x})}, {"y", floats({y})}}; };
  Stepper stepper(graph, {{"early", floats({1})}, {"late", floats({1})}}, {batch(1, 1)},
                  {.lossScale = {.kind = Kind::Static}});
  EXPECT_EQ(stepper.run(batch(1, INFINITY)).overflowed, "late");
  EXPECT_EQ(stepper.run(batch(INFINITY, 1)).overflowed, "early");
  EXPECT_EQ(stepper["late"], Numbers{1});
}

TEST(LossScale, ASkippedStepDoesNotPoisonBatchNorm) {
  const char *graph = R"ir(
graph(%w : Tensor, %mean : Tensor, %variance : Tensor, %x : Tensor):
  %none : NoneType = prim::Constant()
  %true : bool = prim::Constant[value=1]()
  %momentum : float = prim::Constant[value=0.1]()
  %eps : float = prim::Constant[value=1e-5]()
  %h = aten::linear(%x, %w)
  %y = aten::batch_norm(%h, %none, %none, %mean, %variance, %true, %momentum, %eps, %true)
  %loss = aten::sum(%y)
  return (%loss))ir";
  auto batch = [](const Numbers &x) { return Tensors{{"x", tensorOf(DType::Float, {2, 1}, x)}}; };
  Tensors model = {{"w", tensorOf(DType::Float, {1, 1}, {1})}, {"mean", floats({0})}, {"variance", floats({1})}};
  Stepper stepper(graph, model, {batch({0, 0})},
                  {.precision = {.precision = DType::Half}, .lossScale = {.kind = Kind::Dynamic}});
  EXPECT_EQ(stepper.run(batch({1e5, 1})).skipped, 1);
  stepper.run(batch({1, 3}));
  expectNear(stepper["mean"], {0.2});
  expectNear(stepper["variance"], {1.1});

  // Evaluation uses those statistics, and leaves them alone.
  EXPECT_NEAR(stepper.evaluate(batch({1, 3})), (4 - 2 * 0.2) / std::sqrt(1.1), 1e-2);
  expectNear(stepper["mean"], {0.2});
  Stepper emitted(stepper.printed(), model, {batch({0, 0})}, {.optimizer = {.kind = OptimizerOptions::Kind::None}});
  EXPECT_NE(failureOf([&] { emitted.evaluate(batch({1, 3})); }).find("running statistics in mean"), std::string::npos);
}

} // namespace
} // namespace gradus::test
