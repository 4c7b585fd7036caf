#include "test/passes/step/Stepper.h"

#include <gtest/gtest.h>

#include <limits>

namespace gradus::test {
namespace {

/// A whole step of one node, over inputs that are all in the state.
Stepper stepOf(const std::string &node, Tensors inputs) {
  inputs.try_emplace("lr", floats({0.5}));
  std::string text = "graph(%lr : Tensor";
  for (const auto &[name, tensor] : inputs)
    text += name == "lr" ? "" : ", %" + name + " : Tensor";
  text += "):\n"
          "  %none : NoneType = prim::Constant()\n"
          "  %true : bool = prim::Constant[value=1]()\n"
          "  %false : bool = prim::Constant[value=0]()\n"
          "  %half : float = prim::Constant[value=0.5]()\n"
          "  %result = " +
          node + "\n  return (%lr)";
  return {text, inputs, {{}}, {.optimizer = {.kind = OptimizerOptions::Kind::None}}};
}

Stepper after(const std::string &node, const Tensors &inputs, int steps = 1) {
  Stepper stepper = stepOf(node, inputs);
  for (int step = 0; step < steps; ++step)
    stepper.run({});
  return stepper;
}

void expectFailure(const std::string &node, const Tensors &inputs, const std::string &words) {
  std::string message = failureOf([&] { after(node, inputs); });
  EXPECT_NE(message.find(words), std::string::npos) << message;
}

Tensor table(const Numbers &values, DType dtype = DType::Float) {
  return tensorOf(dtype, {int64_t(values.size() / 2), 2}, values);
}

TEST(Sgd, Dense) {
  Tensors inputs = {{"p", floats({4, 8})}, {"g", floats({2, -2})}};
  EXPECT_EQ(after("gradus::sgd_(%p, %g, %lr)", inputs)["p"], (Numbers{3, 9}));
  EXPECT_EQ(after("gradus::sgd_(%p, %g, %lr, %none, %false, %half)", inputs)["p"], (Numbers{2, 7}));
  expectFailure("gradus::sgd_(%p, %g, %g)", inputs, "the learning rate must have one element");
  expectFailure("gradus::sgd_(%p, %lr, %lr)", inputs, "has sizes [1], but the parameter %p has [2]");
}

TEST(Sgd, Momentum) {
  Tensors inputs = {{"p", floats({0})}, {"v", floats({4})}, {"g", floats({2})}};
  Stepper plain = after("gradus::momentum_sgd_(%p, %v, %g, %lr, %half)", inputs, 2);
  EXPECT_EQ(plain["p"], Numbers{-4});
  EXPECT_EQ(plain["v"], Numbers{4});
  inputs["v"] = floats({0});
  EXPECT_EQ(after("gradus::momentum_sgd_(%p, %v, %g, %lr, %half, %none, %false, %true)", inputs)["p"], Numbers{-1.5});
}

TEST(Sgd, RowSparseGradient) {
  const char *node = "gradus::sparse_sgd_(%p, %rows, %values, %lr)";
  auto inputs = [](const Numbers &rows, const Numbers &values) {
    return Tensors{{"p", table({1, 1, 2, 2, 3, 3})}, {"rows", longs(rows)}, {"values", table(values)}};
  };
  EXPECT_EQ(after(node, inputs({2, 0, 2}, {2, 4, 2, 0, 2, 2}))["p"], (Numbers{0, 1, 2, 2, 1, 0}));
  EXPECT_EQ(after(node, inputs({}, {}))["p"], (Numbers{1, 1, 2, 2, 3, 3}));
  expectFailure(node, inputs({0, 1}, {1, 1}), "lists 2 rows");
  for (double row : {-1, 3}) {
    Stepper stepper = stepOf(node, inputs({0, row}, {1, 1, 1, 1}));
    EXPECT_NE(failureOf([&] { stepper.run({}); }).find("row " + std::to_string(int(row))), std::string::npos);
    EXPECT_EQ(stepper["p"], (Numbers{1, 1, 2, 2, 3, 3}));
  }
  Tensors narrow = inputs({0}, {1, 1});
  narrow["values"] = tensorOf(DType::Float, {1, 1}, {1});
  expectFailure(node, narrow, "but a row of the parameter %p has [2]");
}

TEST(Sgd, RepeatedRowsOfANarrowTableRoundOnce) {
  Tensors inputs = {{"p", tensorOf(DType::BFloat16, {2}, {1, 1})},
                    {"rows", longs({1, 1, 1, 1})},
                    {"values", floats(Numbers(4, 0x1p-9))}};
  EXPECT_EQ(after("gradus::sparse_sgd_(%p, %rows, %values, %lr)", inputs)["p"], (Numbers{1, 1 - 0x1p-8}));
}

TEST(Sgd, SparseParameterFindsEveryRowThatItHolds) {
  const char *node = "gradus::sparse_table_sgd_(%p, %held, %rows, %values, %lr)";
  const Numbers all = {70, 10, 90, 30, 20, 80, 60, 40, 50};
  for (size_t count = 0; count <= all.size(); ++count) {
    Numbers held(all.begin(), all.begin() + count), rows(held.rbegin(), held.rend());
    Tensors inputs = {{"p", floats(held)}, {"held", longs(held)}, {"rows", longs(rows)}, {"values", floats(rows)}};
    EXPECT_EQ(after(node, inputs, 2)["p"], Numbers(count));
    inputs["values"] = floats({1});
    for (int absent : {0, 45, 100}) {
      inputs["rows"] = longs({double(absent)});
      expectFailure(node, inputs, "has no row " + std::to_string(absent));
    }
  }
}

TEST(Sgd, EveryFormStepsTheMasterAndRoundsOnce) {
  for (const char *call :
       {"gradus::sgd_(%p, %g, %lr", "gradus::sparse_sgd_(%p, %rows, %g, %lr",
        "gradus::sparse_table_sgd_(%p, %rows, %rows, %g, %lr", "gradus::momentum_sgd_(%p, %v, %g, %lr, %half"}) {
    Tensors inputs = {{"p", tensorOf(DType::BFloat16, {1}, {1})},
                      {"master", floats({1})},
                      {"g", tensorOf(DType::BFloat16, {1}, {0x1p-9})},
                      {"v", floats({0})},
                      {"rows", longs({0})}};
    bool hasMomentum = StringRef(call).contains("momentum");
    Stepper stepper = after(call + std::string(", %master, %true)"), inputs, 3);
    EXPECT_EQ(stepper["master"], Numbers{1 - (hasMomentum ? 4.25 : 3) * 0x1p-10}) << call;
    EXPECT_EQ(stepper["p"], Numbers{1 - 0x1p-8}) << call;
    expectFailure(call + std::string(", %g, %true)"), inputs, "must hold Float");
  }
}

TEST(Counter, TicksAndRefusesToOverflow) {
  constexpr int64_t Largest = std::numeric_limits<int64_t>::max();
  for (const char *node : {"gradus::iter_(%count)", "gradus::atomic_iter_(%mutex, %count)"}) {
    auto at = [](Tensor count) { return Tensors{{"mutex", Tensor(DType::Byte, {0})}, {"count", std::move(count)}}; };
    EXPECT_EQ(after(node, at(longs({5})), 3)["count"], Numbers{8});
    EXPECT_EQ(after(node, at(Tensor::full(DType::Long, {}, Largest - 1))).state->get("count").get(0), Scalar(Largest));
    expectFailure(node, at(Tensor::full(DType::Long, {}, Largest)), "cannot advance");
    expectFailure(node, at(longs({-1})), "a counter at -1 cannot advance");
    expectFailure(node, at(longs({0, 0})), "a counter is one Long");
    expectFailure(node, at(floats({0})), "a counter is one Long");
  }
  expectFailure("gradus::atomic_iter_(%lr, %count)", {{"count", longs({0})}}, "no mutex");
}

} // namespace
} // namespace gradus::test
