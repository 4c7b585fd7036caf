#include "test/ir/ops/tensor/Calculator.h"

#include <numbers>

// Where a function has no slope, finite differences cannot check it. The gradients here are those of PyTorch 2.14.

namespace gradus {
namespace {

using Kinks = Calculator;

TEST_F(Kinks, ReluAndAbsAreFlatAtZero) {
  Val x = tensor({-1, 0, 2});
  EXPECT_EQ(gradientOf(call("relu", {x}), x), (Doubles{0, 0, 1}));
  EXPECT_EQ(gradientOf(call("abs", {x}), x), (Doubles{-1, 0, 1}));
}

TEST_F(Kinks, ClampIsFlatAtANumberAndSharesWithATensor) {
  Val x = tensor({-1, 0, 0.5, 1, 2});
  EXPECT_EQ(gradientOf(call("clamp", {x, 0, 1}), x), (Doubles{0, 0, 1, 0, 0}));
  Val low = tensor({0, 0, 0, 0, 0});
  Val high = tensor({1, 1, 1, 1, 1});
  Val y = call("clamp", {x, low, high});
  EXPECT_EQ(gradientOf(y, x), (Doubles{0, 0.5, 1, 0.5, 0}));
  EXPECT_EQ(gradientOf(y, low), (Doubles{1, 0.5, 0, 0, 0}));
  EXPECT_EQ(gradientOf(y, high), (Doubles{0, 0, 0, 0.5, 1}));
  EXPECT_EQ(gradientOf(call("clamp", {x, high, low}), low), (Doubles{1, 1, 1, 1, 1}));
}

TEST_F(Kinks, TiesShareUnlessAPositionIsReturned) {
  Val x = tensor({3, 1, 3});
  EXPECT_EQ(gradientOf(call("max", {x}), x), (Doubles{0.5, 0, 0.5}));
  EXPECT_EQ(gradientOf(call("amax", {x, Ints{0}}), x), (Doubles{0.5, 0, 0.5}));
  EXPECT_EQ(gradientOf(callForSeveral("max", {x, 0}).front(), x), (Doubles{1, 0, 0}));
  Val reduced = call("scatter_reduce", {tensor({0}), 0, tensor({0, 0, 0}, DType::Long), x, "amax"});
  EXPECT_EQ(gradientOf(reduced, x), (Doubles{0.5, 0, 0.5}));
}

TEST_F(Kinks, ProductsAreDifferentiableAtZeros) {
  Val x = tensor({2, 0, 3, 0, 5});
  EXPECT_EQ(gradientOf(call("cumprod", {x, 0}), x), (Doubles{1, 8, 0, 0, 0}));
  Val reduced = call("scatter_reduce", {tensor({7, 1}), 0, tensor({0, 0, 0, 1, 1}, DType::Long), x, "prod"});
  EXPECT_EQ(gradientOf(reduced, x), (Doubles{0, 42, 0, 5, 0}));
}

TEST_F(Kinks, NormsAndDeviationsAreFlatAtZero) {
  Val zeros = tensor({0, 0});
  for (double order : {0.5, 1.0, 2.0, 3.0})
    EXPECT_EQ(gradientOf(call("linalg_vector_norm", {zeros, order}), zeros), (Doubles{0, 0})) << order;
  Val equal = tensor({4, 4});
  EXPECT_EQ(gradientOf(call("std", {equal}), equal), (Doubles{0, 0}));
}

TEST_F(Kinks, DigammaHasASlopeAtWholeNumbers) {
  Val x = tensor({1}, DType::Double);
  EXPECT_NEAR(gradientOf(call("digamma", {x}), x).front(), std::numbers::pi * std::numbers::pi / 6, 1e-12);
}

TEST_F(Kinks, ARepeatedIndexFillsOnce) {
  Val value = tensor({9}, DType::Float, Ints());
  EXPECT_EQ(gradientOf(call("index_fill", {tensor({1, 2, 3}), 0, tensor({0, 0, -1}, DType::Long), value}), value),
            Doubles{2});
}

} // namespace
} // namespace gradus
