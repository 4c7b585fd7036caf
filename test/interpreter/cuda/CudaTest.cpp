#include "test/random/Trial.h"

#include <gtest/gtest.h>

namespace gradus::test {
namespace {

/// Runs on a GPU, or on the stand-ins from `unit-tests.test`. `findMismatch` also requires the same bits from a second
/// run, and an untouched state after a bad index.
class Cuda : public testing::Test {
protected:
  void SetUp() override {
    if (Expected<std::unique_ptr<Backend>> backend = createBackend("cuda", {}); !backend)
      GTEST_SKIP() << llvm::toString(backend.takeError());
  }

  static std::string mismatchOf(const Job &job, Judge &judge) {
    return findMismatch(job, judge, throwIf(createBackend("cuda", {})));
  }
};

TEST_F(Cuda, AgreesOnRandomPrograms) {
  int judged = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Trial trial(Trial::Subject::Passes, seed);
    std::string text = generateProgram(seed, trial.program).text;
    Job job;
    std::optional<Judge> judge;
    llvm::consumeError(guarded([&] {
      job = trial.program.hasLoss ? Job::training(text, trial.step) : Job::forward(text, trial.step.precision);
      judge = judgeOf(job);
    }));
    if (!judge)
      continue;
    ++judged;
    EXPECT_EQ(mismatchOf(job, *judge), "") << "seed " << seed << '\n' << text;
  }
  EXPECT_GE(judged, 15);
}

TEST_F(Cuda, KeepsAConvolutionsOperandsAcrossALoop) {
  Job job = Job::gradient(R"(
graph(%x : Float(3, 4, 5, 6), %w : Float(2, 4, 3, 3), %x_of4 : Long()):
  %yes : bool = prim::Constant[value=1]()
  %y = aten::conv2d(%x, %w)
  %trips : int = aten::Int(%x_of4)
  %z : Tensor = prim::Loop(%trips, %yes, %y)
    block0(%trip : int, %carried : Tensor):
      %next = aten::tanh(%carried)
      -> (%yes, %next)
  %loss = aten::mean(%z)
  return (%loss))");
  Judge judge = judgeOf(job);
  EXPECT_EQ(mismatchOf(job, judge), "");
}

TEST_F(Cuda, QueuedRunsLeaveTheStateAloneAfterABadIndex) {
  Job job = Job::training(R"(
graph(%w : Float(9, 4), %x_of9 : Long(3)):
  %rows = aten::embedding(%w, %x_of9)
  %loss = aten::sum(%rows)
  return (%loss))",
                          {});
  std::unique_ptr<Backend> backend = throwIf(createBackend("cuda", {}));
  std::unique_ptr<State> state = backend->createState();
  for (const auto &[name, tensor] : job.initialState)
    state->set(name, tensor);
  std::unique_ptr<Program> program = throwIf(backend->compile(job.graphs[0]->clone(), *state));
  Tensor good = Tensor::of(DType::Long, {3}, {1, 1, 8});
  throwIf(program->start(Tensor::of(DType::Long, {3}, {1, 77, 8})));
  throwIf(program->start(good));
  EXPECT_NE(llvm::toString(program->finish().takeError()).find("77"), std::string::npos);
  EXPECT_TRUE(state->get("w") == job.initialState.at("w"));
  EXPECT_EQ(llvm::toString(program->run(good).takeError()), "");
  EXPECT_FALSE(state->get("w") == job.initialState.at("w"));
}

} // namespace
} // namespace gradus::test
