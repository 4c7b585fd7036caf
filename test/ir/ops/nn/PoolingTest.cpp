#include "test/random/Job.h"

#include <gtest/gtest.h>

namespace gradus::test {
namespace {

/// Whole numbers, so that windows have ties and some have nothing positive, with NaN in place of 2.
Observations poolAfterRelu(StringRef pooling) {
  Job job = Job::gradient(gradus::format(R"(
graph(%w : Float(4, 3, 9, 11)):
  %two : int = prim::Constant[value=2]()
  %three : int = prim::Constant[value=3]()
  %one : int = prim::Constant[value=1]()
  %nan : float = prim::Constant[value=nan]()
  %far : int = prim::Constant[value=1000]()
  %angle = aten::mul(%w, %far)
  %wild = aten::tan(%angle)
  %lower = aten::sub(%wild, %three)
  %whole = aten::round(%lower)
  %isTwo = aten::eq(%whole, %two)
  %spoiled = aten::masked_fill(%whole, %isTwo, %nan)
  %fixed = aten::detach(%w)
  %zero = aten::sub(%w, %fixed)
  %x = aten::add(%spoiled, %zero)
  %active = aten::relu(%x)
  {0}(%active, %three, %two, %one)
  %loss = aten::sum(%y)
  return (%loss, %y))",
                                         pooling));
  return Session(job, throwIf(createBackend("reference", {.threads = 1}))).play();
}

// Only the form without indices moves the ReLU.
TEST(Pooling, MovingAReluChangesNeitherMaximaNorGradients) {
  Observations moved = poolAfterRelu("%y = aten::max_pool2d");
  int64_t nans = 0, zeros = 0;
  for (const auto &[name, tensor] : poolAfterRelu("%y : Tensor, %places : Tensor = aten::max_pool2d_with_indices"))
    for (int64_t position = 0; position < tensor.numel(); ++position) {
      double wanted = tensor.get(position).toDouble(), actual = moved[name].get(position).toDouble();
      ASSERT_TRUE(wanted == actual || (std::isnan(wanted) && std::isnan(actual))) << name << " at " << position;
      nans += std::isnan(wanted);
      zeros += wanted == 0 && llvm::is_contained(tensor.sizes(), 6);
    }
  EXPECT_GT(nans, 10);
  EXPECT_GT(zeros, 10);
}

} // namespace
} // namespace gradus::test
