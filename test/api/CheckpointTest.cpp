#include "Fixtures.h"

namespace gradus::api {
namespace {

/// The batches that `train` makes of ten rows.
void stepTo(Session &session, int64_t end, int64_t &batches) {
  for (; session.stepsDone() < end; ++batches)
    session.step(LabelledRows(batches % 3 * 4, batches % 3 == 2 ? 2 : 4).views());
}

class WithTheTool : public testing::TestWithParam<Options> {
protected:
  Options options = classifierOptions(GetParam());
  Scratch scratch;

  /// What `gradus-train` calls.
  void trainFromFiles(const Options &more) {
    writeTensors(scratch / "data", LabelledRows(0, 10).views());
    Options all = options;
    all.insert(all.end(), {{"data", scratch / "data"}, {"shuffle", "false"}});
    all.insert(all.end(), more.begin(), more.end());
    TrainObserver observer;
    train(classifierGraph(), all, observer);
  }

  std::vector<float> modelIn(const char *file) {
    return modelOf(Session(classifierGraph(), {{"params", scratch / file}}));
  }
};

TEST_P(WithTheTool, ASessionGivesItsBitsAndSharesItsCheckpoints) {
  trainFromFiles({{"save", scratch / "straight"}});
  int64_t batches = 0;
  Session first(classifierGraph(), options);
  stepTo(first, 4, batches);
  first.checkpoint(scratch / "run");
  int64_t batchesPerStep = batches / 4;
  stepTo(first, 9, batches);
  EXPECT_EQ(modelOf(first), modelIn("straight"));

  trainFromFiles({{"checkpoint", scratch / "run"}, {"resume", ""}, {"stop-after", "7"}});
  Session second(classifierGraph(), options);
  second.resume(scratch / "run");
  EXPECT_EQ(second.stepsDone(), 7);
  // A session that has not stepped yet must keep what it does not know.
  second.checkpoint(scratch / "copy");
  first.resume(scratch / "copy/last.safetensors");
  batches = 7 * batchesPerStep;
  stepTo(first, 9, batches);
  first.save(scratch / "stopped");
  EXPECT_EQ(modelIn("stopped"), modelIn("straight"));
}

INSTANTIATE_TEST_SUITE_P(Checkpoint, WithTheTool,
                         testing::Values(Options{{"steps", "9"}, {"lr-schedule", "cosine"}, {"warmup", "2"}},
                                         Options{{"steps", "9"},
                                                 {"accumulate", "2"},
                                                 {"precision", "fp16"},
                                                 {"growth-interval", "3"},
                                                 {"backend", "reference"}}));

TEST(Checkpoint, KeepsTheRateAndTheSumsOfAnUnfinishedStep) {
  Scratch scratch;
  Options options = {{"accumulate", "2"}, {"backend", "reference"}};
  Session first = dotSession(options), second = dotSession(options);
  first.setLearningRate(2);
  first.step(Views{rows({3})});
  first.checkpoint(scratch / "run");
  second.resume(scratch / "run");
  EXPECT_EQ(second.step(Views{rows({5})}).step, 1);
  EXPECT_EQ(weightOf(second), 1 - 2 * 4);

  writeTensors(scratch / "data", Views{rows({1})});
  options.insert(options.end(), {{"data", scratch / "data"}, {"checkpoint", scratch / "run"}, {"resume", ""}});
  TrainObserver observer;
  EXPECT_REFUSED(train(dotGraph(), options, observer), "between the batches of one step");
}

TEST(Checkpoint, OfAnotherRunIsRefusedAndChangesNothing) {
  Scratch scratch;
  dotSession({{"lr", "0.5"}}).checkpoint(scratch / "run");
  Session session = dotSession({{"lr", "1"}});
  session.step(Views{rows({3})});
  EXPECT_REFUSED(session.resume(scratch / "run"), "--lr was 0.5, and is now 1");
  EXPECT_REFUSED(session.resume(scratch / "none"), "cannot read");
  EXPECT_EQ(session.step(Views{rows({3})}).loss, -6);

  Session edited(Pipeline().run(dotGraph(), std::vector<std::string>{"evaluation-mode"}), {{"lr", "0.5"}});
  EXPECT_REFUSED(edited.resume(scratch / "run"), "the graph was");
  edited.resume(scratch / "run", /*checksGraph=*/false);
  EXPECT_EQ(weightOf(edited), 1);
}

TEST(Checkpoint, OfAnotherModelIsRefused) {
  Scratch scratch;
  Floats w{"w", {1}, {1}}, extra{"extra", {}, {2}};
  Longs count{"count", {}, {0}};
  Session(dotGraph(), {}, Views{w, count}, Views{extra}).checkpoint(scratch / "run");
  auto resume = [&](const Views &parameters, const Views &buffers) {
    Session(dotGraph(), {}, parameters, buffers).resume(scratch / "run");
  };
  resume({w}, {extra, count});
  EXPECT_REFUSED(resume({Floats{"w", {2}, {1, 1}}}, {extra, count}),
                 "'w' was a Float(1) parameter, and is now a Float(2) parameter");
  EXPECT_REFUSED(resume({w}, {Longs{"extra", {}, {2}}, count}), "and is now a Long() buffer");
  EXPECT_REFUSED(resume({w, extra}, {count}), "'extra' was a Float() buffer, and is now a Float() parameter");
  EXPECT_REFUSED(resume({w}, {count}), "'extra' was a Float() buffer, and is now absent");
  EXPECT_REFUSED(resume({w, Floats{"v", {}, {1}}}, {extra, count}), "'v' was absent");
}

/// Batches of one row reach only `w`, and those of two only `v`.
Graph switchingGraph() {
  return Graph::parse(R"(graph(%x : Tensor, %w : Tensor, %v : Tensor):
  %zero : int = prim::Constant[value=0]()
  %one : int = prim::Constant[value=1]()
  %rows : int = aten::size(%x, %zero)
  %single : bool = aten::eq(%rows, %one)
  %chosen : Tensor = prim::If(%single)
    block0():
      -> (%w)
    block1():
      -> (%v)
  %product : Tensor = aten::mul(%x, %chosen)
  %loss : Tensor = aten::sum(%product)
  return (%loss))");
}

TEST(Checkpoint, EachParameterCountsItsOwnUpdates) {
  // Under a constant gradient each update of Adam is the rate, but only if its count is right.
  std::vector<size_t> sizes = {1, 1, 1, 2, 2, 1, 2};
  Options options = {{"optimizer", "adam"}, {"lr", "1"}, {"backend", "reference"}};
  for (size_t resumeAt = 0; resumeAt <= sizes.size(); ++resumeAt) {
    Scratch scratch;
    Session session(switchingGraph(), options, Views{Floats{"w", {1}, {0}}, Floats{"v", {1}, {0}}});
    for (size_t step = 0; step < sizes.size(); ++step) {
      if (step == resumeAt) {
        session.checkpoint(scratch / "run");
        session = Session(switchingGraph(), options);
        session.resume(scratch / "run");
      }
      session.step(Views{rows(std::vector<float>(sizes[step], 1))});
    }
    EXPECT_NEAR(weightOf(session, "w"), -4, 1e-4) << resumeAt;
    EXPECT_NEAR(weightOf(session, "v"), -3, 1e-4) << resumeAt;
  }
}

TEST(Checkpoint, AStepKeepsWhatItsEarlyBatchesReached) {
  Session session(switchingGraph(), {{"lr", "1"}, {"accumulate", "2"}},
                  Views{Floats{"w", {1}, {0}}, Floats{"v", {1}, {0}}});
  session.step(Views{rows({2})});
  session.step(Views{rows({2, 4})});
  EXPECT_EQ(weightOf(session, "w"), -1);
  EXPECT_EQ(weightOf(session, "v"), -3);
}

TEST(Checkpoint, ANewGraphGoesOnFromTheSameState) {
  Session session(dotGraph(), {{"optimizer", "adam"}, {"lr", "1"}},
                  Views{Floats{"w", {1}, {0}}, Floats{"v", {1}, {0}}});
  session.step(Views{rows({1, 1})});
  session.setGraph(switchingGraph());
  EXPECT_EQ(session.step(Views{rows({1, 1})}).step, 2);
  EXPECT_NEAR(weightOf(session, "w"), -1, 1e-4);
  EXPECT_NEAR(weightOf(session, "v"), -1, 1e-4);
}

} // namespace
} // namespace gradus::api
