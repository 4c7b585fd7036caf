#include "test/ir/ops/tensor/Calculator.h"

#include <cmath>

namespace gradus {
namespace {

using Layers = Calculator;
constexpr int64_t Count = 4096;

/// Each value is 0 with probability `rate`, and else `1 / (1 - rate)`.
void expectDropped(const Doubles &values, double rate) {
  int64_t zeros = llvm::count(values, 0);
  EXPECT_NEAR(zeros, Count * rate, 5 * std::sqrt(Count * rate * (1 - rate)));
  EXPECT_EQ(llvm::count(values, 1 / (1 - rate)), Count - zeros);
}

TEST_F(Layers, AttentionDropsWeights) {
  // With one key, each query's only weight is 1.
  Val ones = tensor(Doubles(Count, 1), DType::Float, Ints{Count, 1, 1});
  Val value = tensor(Doubles(Count, 1), DType::Float, Ints{Count, 1, 1});
  Val y = call("scaled_dot_product_attention", {ones, ones, value, std::nullopt, 0.75});
  expectDropped(valuesOf(y), 0.75);
  EXPECT_EQ(gradientOf(y, value), valuesOf(y));
}

TEST_F(Layers, RecurrentLayersDropOnlyBetweenLayers) {
  Val x = tensor(Doubles(Count, 1), DType::Float, Ints{1, Count, 1});
  Val state = full(builder, {2, Count, 1}, 0, DType::Float), one = full(builder, {1, 1}, 1, DType::Float);
  Vals results = callForSeveral("rnn_relu", {x, state, Vals(4, one), false, 2, 0.5, true, false, false});
  expectDropped(valuesOf(results[0]), 0.5);
  EXPECT_EQ(valuesOf(slice(results[1], 0, 0, 1)), Doubles(Count, 1));
}

TEST_F(Layers, RandomSlopesFillTheirRange) {
  Doubles values = valuesOf(call("rrelu", {tensor(Doubles(Count, -1)), 0.25, 0.5, true}));
  llvm::sort(values);
  EXPECT_NEAR(values.front(), -0.5, 0.01);
  EXPECT_NEAR(values[Count / 2], -0.375, 0.01);
  EXPECT_NEAR(values.back(), -0.25, 0.01);
}

TEST_F(Layers, RowsThatTheDataCountGiveTheSameNumbers) {
  Val x = tensor({1, -2, 0.5, 3, 9, 9}, DType::Double, Ints{3, 2}), labels = tensor({2, 0, 1}, DType::Long);
  Val weight = tensor({0.5, 1, -1, 2, 0.25, 0}, DType::Double, Ints{3, 2});
  auto lossOfFirst = [&](const Dim &count) {
    Val kept = slice(labels, 0, 0, count), rows = slice(x, 0, 0, count) + call("embedding", {weight, kept});
    Val hidden = call("layer_norm", {call("gelu", {call("linear", {rows, weight})}), Ints{3}});
    return call("cross_entropy_loss", {call("softmax", {hidden, 1}), kept});
  };
  Val varying = lossOfFirst(Dim(tensor({2}, DType::Long))), fixed = lossOfFirst(2);
  EXPECT_EQ(valuesOf(varying), valuesOf(fixed));
  EXPECT_EQ(gradientOf(varying, weight), gradientOf(fixed, weight));
}

TEST_F(Layers, RenormShrinksOnlyTheLongRowsThatAreNamed) {
  Val table = tensor({3, 4, 6, 8, 0, 1}, DType::Float, Ints{3, 2});
  Val y = call("embedding_renorm", {table, tensor({0, 2, 0}, DType::Long), 2.5, 2.0});
  EXPECT_EQ(valuesOf(y), (Doubles{1.5, 2, 6, 8, 0, 1}));
}

} // namespace
} // namespace gradus
