#include "test/passes/step/Graphs.h"
#include "test/passes/step/Stepper.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

namespace gradus::test {
namespace {

using Kind = OptimizerOptions::Kind;

/// One parameter under the algorithms of torch.optim's documentation, in double.
struct Textbook {
  OptimizerOptions options;
  Numbers weights;
  Numbers first = Numbers(weights.size());
  Numbers second = Numbers(weights.size());
  int count = 0;

  void step(const Numbers &gradient) {
    double norm = std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
    double shrink = options.maxGradientNorm ? std::min(1.0, *options.maxGradientNorm / (norm + 1e-6)) : 1;
    ++count;
    for (size_t i = 0; i < weights.size(); ++i)
      stepOne(gradient[i] * shrink, weights[i], first[i], second[i]);
  }

  void stepOne(double g, double &w, double &m, double &v) const {
    double rate = *options.learningRate, decay = *options.weightDecay;
    if (options.kind == Kind::AdamW)
      w *= 1 - rate * decay;
    else
      g += decay * w;
    if (options.kind == Kind::Sgd) {
      m = count == 1 ? g : options.momentum * m + (1 - options.dampening) * g;
      w -= rate * (options.momentum == 0 ? g : options.nesterov ? g + options.momentum * m : m);
    } else if (options.kind == Kind::Adagrad) {
      v += g * g;
      w -= rate * g / (std::sqrt(v) + *options.epsilon);
    } else {
      m = options.beta1 * m + (1 - options.beta1) * g;
      v = options.beta2 * v + (1 - options.beta2) * g * g;
      double mean = m / (1 - std::pow(options.beta1, count)), square = v / (1 - std::pow(options.beta2, count));
      w -= rate * mean / (std::sqrt(square) + *options.epsilon);
    }
  }
};

class RandomTraining : public testing::TestWithParam<int> {
protected:
  bool flip() { return generator() % 2; }
  /// Multiples of 1/16, which every floating type holds exactly, and their sums too.
  Numbers draw(size_t count) {
    Numbers numbers(count);
    for (double &number : numbers)
      number = (static_cast<int>(generator() % 33) - 16) / 16.0;
    return numbers;
  }

  StepOptions drawOptions() {
    StepOptions options;
    OptimizerOptions &rule = options.optimizer;
    rule = {.kind = static_cast<Kind>(GetParam() % 4),
            .learningRate = 0.1,
            .weightDecay = generator() % 3 ? 0 : 0.2,
            .epsilon = 1e-3,
            .momentum = flip() ? 0 : 0.8,
            .beta1 = 0.7,
            .beta2 = 0.9};
    rule.dampening = flip() ? 0 : 0.3;
    rule.nesterov = rule.momentum != 0 && rule.dampening == 0 && flip();
    if (flip())
      rule.maxGradientNorm = 1.5;
    options.lossScale.kind = static_cast<LossScaleOptions::Kind>(generator() % 3);
    options.microBatches = generator() % 3 ? 1 : 2;
    return options;
  }

  std::mt19937 generator{static_cast<unsigned>(GetParam())};
};

// Row-sparse gradients with repeats, through every combination of the passes, give the dense result.
TEST_P(RandomTraining, MatchesTheTextbook) {
  constexpr int64_t Height = 7, Width = 2, Count = 4;
  StepOptions options = drawOptions();
  DType dtype = std::array{DType::Float, DType::Float, DType::Half, DType::Double}[generator() % 4];
  Textbook expected{options.optimizer, draw(Height * Width)};
  auto batchOf = [&](const Numbers &ids, const Numbers &x) {
    return Tensors{{"ids", longs(ids)}, {"x", tensorOf(dtype, {Count, Width}, x)}};
  };
  Stepper stepper(Lookup, {{"table", tensorOf(dtype, {Height, Width}, expected.weights)}},
                  {batchOf(Numbers(Count), draw(Count * Width))}, options, {}, GetParam() < 24 ? "cpu" : "reference");

  int64_t skipped = 0;
  for (int step = 0; step < 6; ++step) {
    bool overflows = options.lossScale.kind != LossScaleOptions::Kind::None && generator() % 3 == 0;
    Numbers gradient(Height * Width);
    StepReport report;
    for (int64_t part = 0; part < options.microBatches; ++part) {
      Numbers ids, x = draw(Count * Width);
      for (int64_t i = 0; i < Count; ++i) {
        ids.push_back(generator() % Height);
        for (int64_t j = 0; j < Width; ++j)
          gradient[ids[i] * Width + j] += x[i * Width + j] / options.microBatches;
      }
      if (overflows && part == 0)
        x[generator() % x.size()] = flip() ? INFINITY : NAN;
      report = stepper.run(batchOf(ids, x));
    }
    if (!overflows)
      expected.step(gradient);
    skipped += overflows;
    EXPECT_EQ(report.skipped, skipped);
    EXPECT_EQ(report.overflowed, overflows ? "table" : "");
    EXPECT_EQ(stepper["gradus.step"], Numbers{step + 1.0});
  }

  Numbers weights = stepper[dtype == DType::Half ? "gradus.master.table" : "table"];
  expectNear(weights, expected.weights, dtype == DType::Double ? 1e-12 : 2e-6);
  EXPECT_EQ(stepper["table"], numbersOf(tensorOf(dtype, {Height, Width}, weights)));
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomTraining, testing::Range(0, 96));

Numbers ratesOf(Schedule schedule, int steps) {
  Tensors batch = {{"x", floats({1})}};
  Stepper stepper(DotProduct, {{"w", floats({0})}}, {batch}, {.optimizer = {.learningRate = 2, .schedule = schedule}});
  Numbers rates;
  for (int step = 0; step < steps; ++step)
    rates.push_back(*stepper.run(batch).learningRate / 2);
  expectNear(stepper["w"], {-2 * std::accumulate(rates.begin(), rates.end(), 0.0)});
  return rates;
}

TEST(Schedule, FollowsItsFormula) {
  using enum Schedule::Kind;
  expectNear(ratesOf({.kind = Cosine, .totalSteps = 3}, 3), {1, 0.75, 0.25}, 1e-15);
  EXPECT_EQ(ratesOf({.kind = Step, .period = 2, .gamma = 0.5}, 5), (Numbers{1, 1, 0.5, 0.5, 0.25}));
  EXPECT_EQ(ratesOf({.kind = Exponential, .gamma = 0.5}, 3), (Numbers{1, 0.5, 0.25}));
  expectNear(ratesOf({.kind = Inverse, .gamma = 1, .power = 2}, 3), {1, 1 / 4.0, 1 / 9.0}, 1e-15);
  EXPECT_EQ(ratesOf({.kind = Polynomial, .power = 2, .totalSteps = 2}, 4), (Numbers{1, 0.25, 0, 0}));
  EXPECT_EQ(ratesOf({.kind = Exponential, .gamma = 0.5, .warmup = 2}, 3), (Numbers{0.5, 0.5, 0.25}));
}

Numbers trainTwoRows(OptimizerOptions optimizer, const std::vector<Numbers> &batches, int64_t height) {
  Tensors batch = {{"ids", longs(batches[0])}, {"x", floats({1})}};
  Stepper stepper(Lookup, {{"table", Tensor::full(DType::Float, {height, 1}, 0)}}, {batch}, {.optimizer = optimizer});
  for (const Numbers &ids : batches) {
    batch["ids"] = longs(ids);
    stepper.run(batch);
  }
  return {stepper["table"][0], stepper["table"][1]};
}

// The taller table takes the row-sparse path.
TEST(SparseGradient, MomentumMovesAbsentRows) {
  for (int64_t height : {2, 9})
    expectNear(trainTwoRows({.learningRate = 0.5, .momentum = 0.5}, {{0, 0}, {1, 1}, {0, 1}}, height), {-2.25, -2});
}

TEST(SparseGradient, AdagradMergesRepeatedRows) {
  for (int64_t height : {2, 9})
    expectNear(trainTwoRows({.kind = Kind::Adagrad, .learningRate = 1}, {{0, 0, 0}, {0, 1, 1}}, height),
               {-1.316228, -1});
}

TEST(SparseGradient, MayHaveNoRows) {
  for (Kind kind : {Kind::Sgd, Kind::Adagrad, Kind::Adam})
    EXPECT_EQ(trainTwoRows({.kind = kind, .maxGradientNorm = 1}, {{}}, 2), (Numbers{0, 0}));
}

TEST(Masters, KeepUpdatesThatTheParameterIsTooCoarseFor) {
  Tensors batch = {{"x", tensorOf(DType::BFloat16, {1}, {1})}};
  Stepper stepper(DotProduct, {{"w", tensorOf(DType::BFloat16, {1}, {1})}}, {batch},
                  {.optimizer = {.learningRate = 0x1p-10}});
  stepper.run(batch);
  EXPECT_EQ(stepper["w"], Numbers{1});
  for (int step = 1; step < 4; ++step)
    stepper.run(batch);
  EXPECT_EQ(stepper["w"], Numbers{1 - 0x1p-8});
}

constexpr const char *TwoParameters = R"ir(
graph(%fc.weight : Tensor, %fc.bias : Tensor, %x : Tensor):
  %product = aten::mul(%fc.weight, %x)
  %shifted = aten::add(%product, %fc.bias)
  %loss = aten::sum(%shifted)
  return (%loss))ir";

TEST(Groups, TheLastMatchSetsEachOfRateAndDecay) {
  Tensors model = {{"fc.weight", floats({2})}, {"fc.bias", floats({2})}}, batch = {{"x", floats({1})}};
  OptimizerOptions optimizer{.learningRate = 1, .weightDecay = 1, .groups = {{"fc.*", 0.5, {}}, {"*.bias", {}, 0}}};
  Stepper stepper(TwoParameters, model, {batch}, {.optimizer = optimizer});
  EXPECT_EQ(stepper.run(batch).learningRate, 1);
  EXPECT_EQ(stepper["fc.weight"], Numbers{0.5});
  EXPECT_EQ(stepper["fc.bias"], Numbers{1.5});
}

TEST(Freeze, LeavesTheParameterOutOfTheNormToo) {
  Tensors model = {{"fc.weight", floats({2})}, {"fc.bias", floats({2})}}, batch = {{"x", floats({100})}};
  Stepper stepper(TwoParameters, model, {batch},
                  {.frozen = {"*t"}, .optimizer = {.learningRate = 1, .weightDecay = 0.25, .maxGradientNorm = 2}});
  stepper.run(batch);
  EXPECT_EQ(stepper["fc.weight"], Numbers{2});
  EXPECT_EQ(stepper["fc.bias"], Numbers{0.5});

  auto failure = [&](const char *glob) {
    return failureOf([&] { Stepper unused(TwoParameters, model, {batch}, {.frozen = {glob}}); });
  };
  EXPECT_NE(failure("fc").find("--freeze=fc matches no tensor"), std::string::npos);
  EXPECT_NE(failure("*").find("nothing to train"), std::string::npos);
}

/// `w` is reached if the data say so, and `u` if the batch has two rows.
constexpr const char *Branches = R"ir(
graph(%w : Tensor, %u : Tensor, %b : Tensor, %x : Tensor):
  %zero : int = prim::Constant[value=0]()
  %two : int = prim::Constant[value=2]()
  %total = aten::sum(%x)
  %isPositive = aten::gt(%total, %zero)
  %byData : bool = aten::Bool(%isPositive)
  %first = prim::If(%byData)
    block0():
      %withW = aten::add(%b, %w)
      -> (%withW)
    block1():
      -> (%b)
  %rows : int = aten::size(%x, %zero)
  %bySize : bool = aten::eq(%rows, %two)
  %second = prim::If(%bySize)
    block0():
      %withU = aten::add(%first, %u)
      -> (%withU)
    block1():
      -> (%first)
  %loss = aten::sum(%second)
  return (%loss))ir";

const Tensors &branchModel() {
  static const Tensors model = {{"w", floats({1})}, {"u", floats({1})}, {"b", floats({1})}};
  return model;
}

Numbers afterUpdates(const OptimizerOptions &options, const Numbers &gradients) {
  Textbook textbook{options, {1}};
  for (double gradient : gradients)
    textbook.step({gradient});
  return textbook.weights;
}

TEST(Reached, AParameterRestsEntirelyWithoutAGradient) {
  OptimizerOptions optimizer{.kind = Kind::AdamW, .learningRate = 0.1, .weightDecay = 0.5, .epsilon = 1e-8};
  Tensors full = {{"x", floats({-1, -1})}}, shorter = {{"x", floats({1})}};
  Stepper stepper(Branches, branchModel(), {full, shorter}, {.optimizer = optimizer});
  for (int variant : {1, 0, 1, 1, 0})
    stepper.run(variant ? shorter : full, variant);
  expectNear(stepper["w"], afterUpdates(optimizer, {1, 1, 1}));
  expectNear(stepper["u"], afterUpdates(optimizer, {1, 1}));
  expectNear(stepper["b"], afterUpdates(optimizer, {1, 1, 1, 1, 1}));
}

TEST(Reached, OneMicroBatchIsEnough) {
  OptimizerOptions optimizer{.learningRate = 0.1, .weightDecay = 0.5, .momentum = 0.9, .dampening = 0.5};
  Tensors reachesBoth = {{"x", floats({1, 1})}}, reachesNeither = {{"x", floats({-1})}};
  Stepper stepper(Branches, branchModel(), {reachesBoth, reachesNeither, reachesNeither},
                  {.optimizer = optimizer, .microBatches = 2},
                  {MicroBatch::Early, MicroBatch::Early, MicroBatch::Last});
  for (int early : {1, 0, 1, 0}) {
    stepper.run(early ? reachesNeither : reachesBoth, early);
    stepper.run(reachesNeither, 2);
  }
  expectNear(stepper["w"], afterUpdates(optimizer, {0.5, 0.5}));
  expectNear(stepper["u"], afterUpdates(optimizer, {0.5, 0.5}));
  expectNear(stepper["b"], afterUpdates(optimizer, {1, 1, 1, 1}));
}

} // namespace
} // namespace gradus::test
