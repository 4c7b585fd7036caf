#include "test/passes/FiniteDifferences.h"

#include <gtest/gtest.h>

namespace gradus {
namespace {

// The input's gradient has several formulas, chosen by the channels, taps and strides. The convolution has one.
TEST(Convolution, HasTheSlopeOfItsGradientAtAnyChannelsTapsAndStrides) {
  std::mt19937 random(1);
  auto between = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low + 1)); };
  for (int trial = 0; trial < 60; ++trial) {
    int64_t channels = between(1, 14);
    Ints image{2, channels}, filters{between(7, 12), channels}, stride, padding, dilation;
    for (int64_t axes = between(1, 2); axes--;) {
      int64_t taps = filters.emplace_back(between(1, 5));
      stride.push_back(std::max<int64_t>(1, between(-1, 3)));
      padding.push_back(between(0, 5));
      dilation.push_back(std::max<int64_t>(1, between(-1, 3)));
      image.push_back(std::max<int64_t>(1, (taps - 1) * dilation.back() - 2 * padding.back() + 1) + between(0, 4));
    }
    TestProgram program;
    Val x = program.input("x", uniformTensor(random, DType::Double, image, -1, 1));
    Val weight = program.input("weight", uniformTensor(random, DType::Double, filters, -1, 1));
    program.returnWeightedSum({program.builder.call("gradus::convolution", {x, weight, stride, padding, dilation, 1})});
    EXPECT_EQ(compareWithFiniteDifferences(program, {"x", "weight"}, random).mismatch, "") << "trial " << trial;
  }
}

} // namespace
} // namespace gradus
