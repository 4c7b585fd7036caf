#include "ir/ops/Random.h"
#include "test/ir/ops/tensor/Calculator.h"

#include <cmath>
#include <map>

// The keys are fixed, so these tests repeat. Each bound is one that a sound generator passes but once in a million.

namespace gradus {
namespace {

using Sampling = Calculator;
constexpr int64_t Count = 1 << 15;

/// The Kolmogorov-Smirnov test.
void expectDistribution(Doubles sample, function_ref<double(double)> cumulative) {
  llvm::sort(sample);
  double count = sample.size(), distance = 0;
  for (auto [rank, value] : llvm::enumerate(sample))
    distance = std::max({distance, cumulative(value) - rank / count, (rank + 1) / count - cumulative(value)});
  EXPECT_LT(distance * std::sqrt(count), 2.7);
}

/// Only these values occur, each about as often as its probability says.
void expectFrequencies(const Doubles &sample, const std::map<double, double> &probabilities) {
  int64_t total = 0;
  for (auto [value, p] : probabilities) {
    int64_t count = llvm::count(sample, value);
    EXPECT_NEAR(count, p * sample.size(), 5 * std::sqrt(sample.size() * p * (1 - p))) << "of " << value;
    total += count;
  }
  EXPECT_EQ(total, sample.size());
}

std::map<double, double> evenOver(int64_t low, int64_t high) {
  std::map<double, double> probabilities;
  for (int64_t value = low; value < high; ++value)
    probabilities[value] = 1.0 / (high - low);
  return probabilities;
}

double standardNormal(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

TEST_F(Sampling, EveryBitIsIndependentOfNeighboursAndOfTheNextKey) {
  Doubles first = valuesOf(randomBits(builder, {Count}));
  Doubles second = valuesOf(randomBits(builder, {Count}));
  auto expectFairBits = [](function_ref<int64_t(int64_t)> word, int64_t count) {
    int64_t ones[32] = {};
    for (int64_t i = 0; i < count; ++i)
      for (int64_t bit = 0, bits = word(i); bit < 32; ++bit)
        ones[bit] += bits >> bit & 1;
    for (int64_t total : ones)
      EXPECT_NEAR(total, count / 2.0, 2.5 * std::sqrt(count));
  };
  auto differing = [](double a, double b) { return static_cast<int64_t>(a) ^ static_cast<int64_t>(b); };
  expectFairBits([&](int64_t i) { return differing(first[i], 0); }, Count);
  expectFairBits([&](int64_t i) { return differing(first[i], second[i]); }, Count);
  for (int64_t lag : {1, 2, 16, 256, 4096})
    expectFairBits([&](int64_t i) { return differing(first[i], first[i + lag]); }, Count - lag);
}

TEST_F(Sampling, BitsDependOnlyOnTheKeyAndTheRowMajorIndex) {
  Doubles flat = valuesOf(call("rand", {Ints{24}}));
  EXPECT_NE(valuesOf(call("rand", {Ints{24}})), flat);
  randomKey = 0;
  EXPECT_EQ(valuesOf(call("rand", {Ints{2, 3, 4}})), flat);
}

TEST_F(Sampling, UniformNumbersFillTheirHalfOpenRange) {
  for (DType dtype : {DType::Float, DType::Double, DType::Half, DType::BFloat16}) {
    Doubles sample = valuesOf(call("rand", {Ints{Count}, dtype}));
    expectDistribution(sample, [](double x) { return x; });
    EXPECT_LT(*llvm::max_element(sample), 1);
    EXPECT_LT(*llvm::max_element(valuesOf(call("uniform", {full(builder, {Count}, 0, dtype), 1.0, 2.0}))), 2);
  }
  Val like = full(builder, {Count}, 0, DType::Float);
  expectDistribution(valuesOf(call("uniform", {like, -3.0, 5.0})), [](double x) { return (x + 3) / 8; });
  expectDistribution(valuesOf(call("rand_like", {like})), [](double x) { return x; });
}

TEST_F(Sampling, NormalAndExponentialNumbersHaveTheirDistributions) {
  Val like = full(builder, {Count}, 3, DType::Float);
  auto shifted = [](double x) { return standardNormal((x - 3) / 2); };
  expectDistribution(valuesOf(call("randn", {Ints{Count}, DType::Double})), standardNormal);
  expectDistribution(valuesOf(call("randn_like", {like})), standardNormal);
  expectDistribution(valuesOf(call("normal", {3.0, 2.0, Ints{Count}})), shifted);
  expectDistribution(valuesOf(call("normal", {like, 2.0})), shifted);
  expectDistribution(valuesOf(call("normal_", {like, 3.0, 2.0})), shifted);
  expectDistribution(valuesOf(call("exponential", {like, 4.0})), [](double x) { return -std::expm1(-4 * x); });
}

TEST_F(Sampling, IntegersAreEquallyLikely) {
  expectFrequencies(valuesOf(call("randint", {-2, 5, Ints{Count}})), evenOver(-2, 5));
  expectFrequencies(valuesOf(call("randint_like", {full(builder, {Count}, 0, DType::Float), 3})), evenOver(0, 3));
}

TEST_F(Sampling, APermutationIsInRandomOrder) {
  Doubles order = valuesOf(call("randperm", {Count}));
  expectDistribution({order.begin(), order.begin() + Count / 16}, [](double x) { return x / Count; });
  llvm::sort(order);
  EXPECT_EQ(order, valuesOf(iota(builder, Count)));
}

TEST_F(Sampling, TrialsSucceedWithTheirProbability) {
  for (double p : {0.0, 0.01, 0.7, 1.0}) {
    Val probabilities = broadcastTo(tensor({p}), {Count});
    expectFrequencies(valuesOf(call("bernoulli", {probabilities})), {{0, 1 - p}, {1, p}});
    expectFrequencies(valuesOf(call("bernoulli", {probabilities, p})), {{0, 1 - p}, {1, p}});
  }
}

TEST_F(Sampling, CategoriesAreDrawnByWeight) {
  Val weights = tensor({0, 1, 0, 3, 4, 0});
  std::map<double, double> first{{1, 0.125}, {3, 0.375}, {4, 0.5}};
  expectFrequencies(valuesOf(call("multinomial", {weights, Count, true})), first);
  Val pairs = call("multinomial", {broadcastTo(weights, {Count / 4, 6}), 2});
  expectFrequencies(valuesOf(call("select", {pairs, 1, 0})), first);
  std::map<double, double> second;
  for (auto [taken, p] : first)
    for (auto [next, q] : first)
      second[next] += taken == next ? 0 : p * q / (1 - p);
  expectFrequencies(valuesOf(call("select", {pairs, 1, 1})), second);
}

TEST_F(Sampling, DropoutKeepsTheMeanAndMasksTheGradientAlike) {
  Val ones = tensor(Doubles(Count, 1));
  Val dropped = call("dropout", {ones, 0.75, true});
  expectFrequencies(valuesOf(dropped), {{0, 0.75}, {4, 0.25}});
  EXPECT_EQ(gradientOf(dropped, ones), valuesOf(dropped));
  expectFrequencies(valuesOf(call("dropout", {ones, 1.0, true})), {{0, 1}});
  EXPECT_EQ(call("dropout", {ones, 0.75, false}).value(), ones.value());
}

TEST_F(Sampling, FeatureDropoutDropsWholeChannels) {
  Val dropped = call("feature_dropout", {full(builder, {64, 64, 3}, 1, DType::Float), 0.5, true});
  expectFrequencies(valuesOf(sum(dropped, {2})), {{0, 0.5}, {6, 0.5}});
}

TEST_F(Sampling, AlphaDropoutKeepsMeanAndVariance) {
  Vals moments = callForSeveral("var_mean", {call("alpha_dropout", {call("randn", {Ints{Count}}), 0.3, true})});
  EXPECT_NEAR(valuesOf(moments[0])[0], 1, 5 * std::sqrt(2.0 / Count));
  EXPECT_NEAR(valuesOf(moments[1])[0], 0, 5 * std::sqrt(1.0 / Count));
}

} // namespace
} // namespace gradus
