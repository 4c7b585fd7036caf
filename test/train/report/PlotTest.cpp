#include "train/report/Plot.h"

#include <gtest/gtest.h>

namespace gradus {
namespace {

TEST(Plot, ALongCurveKeepsAFewMeansThatCoverEveryValue) {
  constexpr int64_t Steps = 100'003;
  Plot::Curve curve;
  for (int64_t step = 1; step <= Steps; ++step)
    curve.add(step, step);
  EXPECT_GE(curve.points().size(), 500);
  EXPECT_LE(curve.points().size(), 1000);
  double covered = 0;
  for (auto [step, value] : curve.points()) {
    EXPECT_DOUBLE_EQ(value, (covered + 1 + step) / 2);
    covered = step;
  }
  EXPECT_EQ(covered, Steps);
}

} // namespace
} // namespace gradus
