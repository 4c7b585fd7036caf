#include "test/random/Job.h"

#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>

namespace gradus::test {
namespace {

/// What `interpreter/codegen/Math.h` promises.
constexpr double MaxRelativeError = 4e-7;

struct Function {
  const char *name;
  double (*exact)(double);
};

constexpr Function Functions[] = {
    {"exp", std::exp},
    {"expm1", std::expm1},
    {"log", std::log},
    {"log1p", std::log1p},
    {"tanh", std::tanh},
    {"erf", std::erf},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
};

/// Floats of every exponent, many where the functions bend, and the neighbours of the places where formulas change.
std::vector<float> samples() {
  std::vector<float> values = {NAN, INFINITY, FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 0};
  for (uint32_t bits = 0; bits < 0x7F800000; bits += 65521)
    values.push_back(std::bit_cast<float>(bits));
  for (int64_t step = 1; step < 100000; ++step)
    values.push_back(static_cast<float>(step * step * 1.1e-8));
  for (float seam : {0.34657359F, 0.70710678F, 1.0F, 1.41421356F, 3.92F, 9.02F, 87.33654F, 88.72284F, 103.972F})
    for (int offset = -50; offset <= 50; ++offset)
      values.push_back(std::bit_cast<float>(std::bit_cast<int>(seam) + offset));
  for (size_t index = 0, count = values.size(); index < count; ++index)
    values.push_back(-values[index]);
  return values;
}

bool isRight(float found, double exact) {
  auto rounded = static_cast<float>(exact);
  if (std::isnan(exact) || std::isinf(rounded) || exact == 0)
    return std::isnan(exact) ? std::isnan(found) : found == rounded && std::signbit(found) == std::signbit(rounded);
  // A subnormal result has too few digits for a relative bound.
  return std::abs(found - exact) <= (std::abs(exact) < FLT_MIN ? FLT_MIN : MaxRelativeError * std::abs(exact));
}

TEST(CpuMath, IsWithinItsBoundAndRightAtSpecialValues) {
  std::vector<float> values = samples();
  Tensor x(DType::Float, {static_cast<int64_t>(values.size())});
  llvm::copy(values, x.dataAs<float>());
  for (const Function &function : Functions) {
    Job job = Job::forward(
        gradus::format("graph(%w : Float({0})):\n  %y = aten::{1}(%w)\n  return (%y)", values.size(), function.name));
    job.initialState["w"] = x;
    Tensor y = Session(job, cpuBackend("", 1)).play().at("result 0 of run 0");
    int wrong = 0;
    for (size_t index = 0; index < values.size(); ++index)
      if (float found = y.dataAs<float>()[index]; !isRight(found, function.exact(values[index])) && ++wrong <= 3)
        ADD_FAILURE() << gradus::format("{0}({1:e9}) is {2:e9}, but should be {3:e9}", function.name, values[index],
                                        found, function.exact(values[index]));
    EXPECT_EQ(wrong, 0) << function.name;
  }
}

} // namespace
} // namespace gradus::test
