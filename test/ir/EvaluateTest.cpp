#include "test/passes/FiniteDifferences.h"

#include <gtest/gtest.h>

namespace gradus {
namespace {

constexpr double NaN = std::numeric_limits<double>::quiet_NaN();

/// Operands are inputs, so that nothing is folded while the graph is built.
class Evaluate : public testing::Test {
protected:
  Val input(DType dtype, ArrayRef<Scalar> values) { return program.input("", vector(dtype, values)); }
  static Tensor vector(DType dtype, ArrayRef<Scalar> values) { return Tensor::of(dtype, values.size(), values); }

  Tensor run(Val result) {
    program.graph->body().terminator().setInputs(result.value());
    return resultsOf(*program.graph, program.inputs)[0];
  }
  testing::AssertionResult gives(Val result, ArrayRef<Scalar> expected) {
    Tensor actual = run(result);
    if (actual == vector(result.dtype(), expected))
      return testing::AssertionSuccess();
    testing::AssertionResult failure = testing::AssertionFailure();
    for (int64_t i = 0; i < actual.numel(); ++i)
      failure << gradus::format("{0} ", actual.get(i));
    return failure;
  }
  std::string failureOf(Val result) {
    return llvm::toString(guarded([&] { run(result); }));
  }

  TestProgram program;
};

TEST_F(Evaluate, IntegerArithmeticIsDefinedEverywhere) {
  Val a = input(DType::Long, {INT64_MIN, 7, -7, INT64_MAX}), b = input(DType::Long, {-1, 0, 2, 2});
  EXPECT_TRUE(gives(a / b, {INT64_MIN, 0, -3, INT64_MAX / 2}));
  EXPECT_TRUE(gives(a % b, {0, 0, -1, 1}));
  EXPECT_TRUE(gives(a * b, {INT64_MIN, 0, -14, -2}));
  EXPECT_TRUE(gives(abs(a), {INT64_MIN, 7, 7, INT64_MAX}));
  EXPECT_TRUE(
      gives(pow(input(DType::Char, {1, -1, -1, 2, 3}), input(DType::Char, {-3, -3, -2, -1, 5})), {1, -1, 1, 0, -13}));
}

TEST_F(Evaluate, ShiftsPastTheWidthLeaveTheSign) {
  Val x = input(DType::Char, {-64, -64, 64, 64}), bits = input(DType::Char, {1, 8, -1, 1});
  EXPECT_TRUE(gives(shiftLeft(x, bits), {-128, 0, 0, -128}));
  EXPECT_TRUE(gives(shiftRight(x, bits), {-32, -1, 0, 32}));
}

TEST_F(Evaluate, BoolSumsDoNotWrap) {
  Val x = input(DType::Bool, {true, true, false});
  EXPECT_TRUE(gives(x + x, {true, true, false}));
  EXPECT_TRUE(gives(sum(input(DType::Bool, std::vector<Scalar>(256, true)), {0}), {true}));
}

TEST_F(Evaluate, NaNWinsAndSortsLast) {
  Val x = input(DType::Float, {2, NaN, 1, 2});
  EXPECT_TRUE(gives(max(x, 1.5), {2, NaN, 1.5, 2}));
  EXPECT_TRUE(gives(min(1.5, x), {1.5, NaN, 1, 1.5}));
  EXPECT_TRUE(gives(scan(x, 0, Combine::Min), {2, NaN, NaN, NaN}));
  EXPECT_TRUE(gives(argsort(x, 0), {2, 0, 3, 1}));
  EXPECT_TRUE(gives(argsort(x, 0, true), {1, 0, 3, 2}));
}

TEST_F(Evaluate, SumsRoundOnce) {
  Val x = input(DType::BFloat16, {256, 1, 1});
  EXPECT_TRUE(gives(sum(x, {0}), {258}));
  EXPECT_TRUE(gives(scan(x, 0, Combine::Add), {256, 256, 258}));
  EXPECT_TRUE(gives(contract(x, x, {0}), {65538}));
}

TEST_F(Evaluate, IndicesAreClampedAndOperandsKept) {
  Val x = input(DType::Float, {1, 2, 3}), index = input(DType::Long, {-5, 9, 2}), none = input(DType::Float, {});
  EXPECT_TRUE(gives(gather(x, index, 0), {1, 3, 3}));
  EXPECT_TRUE(gives(scatter(x, index, x, 0, Combine::Add), {2, 2, 8}));
  EXPECT_TRUE(gives(scatter(x, index, -x, 0, Combine::Set), {-1, 2, -3}));
  EXPECT_TRUE(gives(x, {1, 2, 3}));
  EXPECT_TRUE(gives(gather(none, index, 0), {0, 0, 0}));
  EXPECT_TRUE(gives(reduce(none, {0}, Combine::Mul), {1}));
}

TEST_F(Evaluate, SizesFromTheDataAreChecked) {
  Val x = input(DType::Float, {1, 2, 3});
  EXPECT_EQ(failureOf(slice(x, 0, Dim(input(DType::Long, {3})), 1)),
            "error: index 3 is out of range for an axis of size 3");
}

TEST_F(Evaluate, ACheckNamesTheFirstOffender) {
  Val x = input(DType::Long, {1, 7, 9});
  EXPECT_EQ(failureOf(check(x, x < 5, "{} is too large")), "error: 7 is too large");
}

TEST(EvaluateContract, IsASumOfProducts) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    // One long axis crosses the blocks of the inner loops.
    Ints sizes{int64_t(random() % 4), 2, int64_t(1 + random() % 20), int64_t(1 + random() % 150)}, axes;
    std::shuffle(sizes.begin(), sizes.end(), random);
    Ints left = sizes, right = sizes;
    for (int64_t axis : range(sizes.size())) {
      if (random() % 3)
        (random() % 2 ? left : right)[axis] = 1;
      if (random() % 3 == 0)
        axes.push_back(axis);
    }
    TestProgram program;
    Val a = program.input("a", uniformTensor(random, DType::Long, left, -9, 9));
    Val b = program.input("b", uniformTensor(random, DType::Long, right, -9, 9));
    program.graph->body().terminator().setInputs({contract(a, b, axes).value(), sum(a * b, axes).value()});
    std::vector<Tensor> results = resultsOf(*program.graph, program.inputs);
    ASSERT_TRUE(results[0] == results[1]) << toString(left) << toString(right) << toString(axes);
  }
}

} // namespace
} // namespace gradus
