#include "test/ir/ops/tensor/Calculator.h"

#include <cmath>

namespace gradus {
namespace {

using Elementwise = Calculator;
constexpr double Infinity = INFINITY;

TEST_F(Elementwise, TypesArePromotedAsInPyTorch) {
  Val halves = tensor({1, 2}, DType::Half);
  Val integers = tensor({1, 2}, DType::Int);
  Val flags = tensor({0, 1}, DType::Bool);
  Val wide = tensor({3}, DType::Double, Ints());
  EXPECT_EQ(call("add", {halves, wide}).dtype(), DType::Half);
  EXPECT_EQ(call("add", {halves, tensor({1, 2}, DType::BFloat16)}).dtype(), DType::Float);
  EXPECT_EQ(call("mul", {integers, wide}).dtype(), DType::Double);
  EXPECT_EQ(call("mul", {integers, 0.5}).dtype(), DType::Float);
  EXPECT_EQ(call("mul", {integers, 2}).dtype(), DType::Int);
  EXPECT_EQ(call("mul", {flags, 2}).dtype(), DType::Long);
  EXPECT_EQ(call("div", {integers, integers}).dtype(), DType::Float);
  EXPECT_EQ(call("div", {integers, integers, "floor"}).dtype(), DType::Int);
  EXPECT_EQ(call("exp", {flags}).dtype(), DType::Float);
  EXPECT_EQ(call("sum", {integers}).dtype(), DType::Long);
  EXPECT_EQ(call("where", {flags, 1.0, 0}).dtype(), DType::Float);
  EXPECT_FALSE(call("mul", {builder.number(2), wide}).isNumber());
}

TEST_F(Elementwise, SixteenBitFormulasRoundOnce) {
  // Neither 100000 nor 300 * 300 is finite as a Half.
  EXPECT_EQ(valuesOf(call("mul", {tensor({0.25}, DType::Half), 100000})), Doubles{24992});
  Val x = tensor({300}, DType::Half);
  EXPECT_EQ(valuesOf(call("addcmul", {tensor({-60000}, DType::Half), x, x})), Doubles{30000});
}

TEST_F(Elementwise, ANumberIsComparedInTheTensorsType) {
  EXPECT_EQ(valuesOf(call("eq", {tensor({0.1, 0.2}, DType::Half), 0.1})), (Doubles{1, 0}));
}

TEST_F(Elementwise, DivisionsRoundAsInPython) {
  for (DType dtype : {DType::Long, DType::Float}) {
    Val a = tensor({7, -7, 7, -7, 6}, dtype);
    Val b = tensor({2, 2, -2, -2, -2}, dtype);
    EXPECT_EQ(valuesOf(call("floor_divide", {a, b})), (Doubles{3, -4, -4, 3, -3}));
    EXPECT_EQ(valuesOf(call("div", {a, b, "trunc"})), (Doubles{3, -3, -3, 3, -3}));
    EXPECT_EQ(valuesOf(call("remainder", {a, b})), (Doubles{1, 1, -1, -1, 0}));
    EXPECT_EQ(valuesOf(call("fmod", {a, b})), (Doubles{1, -1, 1, -1, 0}));
  }
  EXPECT_EQ(valuesOf(call("floor_divide", {tensor({1}, DType::Double), 0.1})), Doubles{9});
}

TEST_F(Elementwise, FunctionsAgreeWithTheCLibrary) {
  const std::pair<StringRef, double (*)(double)> functions[] = {
      {"tan", std::tan},     {"asin", std::asin},     {"acos", std::acos},   {"atan", std::atan},
      {"sinh", std::sinh},   {"cosh", std::cosh},     {"asinh", std::asinh}, {"acosh", std::acosh},
      {"atanh", std::atanh}, {"log2", std::log2},     {"log10", std::log10}, {"erfc", std::erfc},
      {"exp2", std::exp2},   {"lgamma", std::lgamma}, {"trunc", std::trunc}};
  Doubles points{0, NAN};
  for (double size :
       {1e-12, 1e-4, 0.3, 0.999, 1.0, 1.001, 1.49, 1.51, 2.5, 7.25, 19.5, 25.0, 89.2, 710.2, 1e20, Infinity})
    points.insert(points.end(), {size, -size});
  for (auto [dtype, tolerance] : {std::pair(DType::Float, 1e-5), std::pair(DType::Double, 1e-12)}) {
    Val x = tensor(points, dtype);
    for (auto [name, function] : functions)
      for (auto [point, actual] : llvm::zip_equal(valuesOf(x), valuesOf(call(name, {x})))) {
        double expected = Scalar(function(point)).to(dtype).toDouble();
        // Near its zeros `lgamma` is a difference, and accurate only absolutely.
        double allowed = tolerance * (name == "lgamma" ? std::max(std::abs(expected), 1.0) : std::abs(expected));
        bool agrees = std::isfinite(expected) ? std::abs(actual - expected) <= allowed
                                              : actual == expected || (std::isnan(actual) && std::isnan(expected));
        EXPECT_TRUE(agrees) << name.str() << "(" << point << ") is " << actual << ", not " << expected;
      }
  }
}

TEST_F(Elementwise, LogarithmsOfWholePowersAreWhole) {
  EXPECT_EQ(valuesOf(call("log2", {tensor({8, 8192, 0x1p29, 0.125}, DType::Double)})), (Doubles{3, 13, 29, -3}));
  EXPECT_EQ(valuesOf(call("log10", {tensor({1000, 1e6})})), (Doubles{3, 6}));
}

TEST_F(Elementwise, ErfinvInvertsErf) {
  Doubles points{-0.999999, -0.5, 0, 1e-9, 0.2, 0.9};
  for (auto [point, y] : llvm::zip_equal(points, valuesOf(call("erfinv", {tensor(points, DType::Double)}))))
    EXPECT_NEAR(std::erf(y), point, 1e-14 * std::abs(point));
  EXPECT_EQ(valuesOf(call("erfinv", {tensor({-1, 1})})), (Doubles{-Infinity, Infinity}));
}

TEST_F(Elementwise, InfinitiesDoNotTurnIntoNaN) {
  Val x = tensor({-Infinity, Infinity, 1000});
  EXPECT_EQ(valuesOf(call("logaddexp", {x, tensor({-Infinity, Infinity, 0})})), (Doubles{-Infinity, Infinity, 1000}));
  EXPECT_EQ(valuesOf(call("logsumexp", {unsqueeze(x, 1), Ints{1}})), (Doubles{-Infinity, Infinity, 1000}));
  EXPECT_EQ(valuesOf(call("xlogy", {0, tensor({0, Infinity})})), (Doubles{0, 0}));
  EXPECT_EQ(valuesOf(call("nan_to_num", {tensor({NAN, Infinity}, DType::Half)})), (Doubles{0, 65504}));
}

} // namespace
} // namespace gradus
