#include "Fixtures.h"

#include <fstream>
#include <sys/mman.h>

namespace gradus::api {
namespace {

TEST(Session, StepsOnBatchesOfAnySize) {
  for (const char *backend : {"cpu", "reference"}) {
    Session session = dotSession({{"lr", "0.5"}, {"backend", backend}});
    StepResult first = session.step(Views{rows({1, 2})});
    EXPECT_EQ(first.loss, 3);
    EXPECT_EQ(first.step, 1);
    EXPECT_EQ(first.learningRate, 0.5);
    EXPECT_EQ(session.step(Views{rows({1, 1, 2})}).loss, -2);
    EXPECT_EQ(session.step(Views{rows({4, 0})}).loss, -10);
    EXPECT_EQ(weightOf(session), -4.5);
    EXPECT_EQ(session.stepsDone(), 3);
  }
}

TEST(Session, OutlastsItsLimitOfCompiledSizes) {
  Session session = dotSession({{"lr", "1"}, {"backend", "reference"}});
  for (int round = 0; round < 2; ++round)
    for (size_t count = 1; count <= 40; ++count)
      session.step(Views{rows(std::vector<float>(count, 1))});
  EXPECT_EQ(weightOf(session), 1 - 2 * 820);
}

TEST(Session, NeitherWritesToABatchNorReadsPastIt) {
  Graph graph = Graph::parse(R"(graph(%x : Tensor, %w : Tensor, %last : Tensor):
  %two : int = prim::Constant[value=2]()
  %doubled : Tensor = aten::mul_(%x, %two)
  %kept : Tensor = aten::copy_(%last, %x)
  %sums : Tensor = aten::linear(%x, %w)
  %loss : Tensor = aten::sum(%sums)
  return (%loss))");
  size_t page = getpagesize();
  auto *pages =
      static_cast<char *>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  float *x = reinterpret_cast<float *>(pages + page) - 15;
  std::fill_n(x, 15, 1);
  mprotect(pages, page, PROT_READ);
  mprotect(pages + page, page, PROT_NONE);
  std::vector<int64_t> sizes = {5, 3};
  Session session(graph, {}, Views{Floats{"w", {1, 3}, {1, 2, 3}}},
                  Views{Floats{"last", sizes, std::vector<float>(15)}});
  EXPECT_EQ(session.step(Views{{"x", DType::Float32, sizes, x}}).loss, 60);
  munmap(pages, 2 * page);
  EXPECT_EQ(floatsOf(session.read("last")), std::vector<float>(15, 2));
}

TEST(Session, TakesBatchesByOrderAndConvertsThem) {
  Session session = dotSession({{"lr", "0"}});
  EXPECT_EQ(session.inputNames(), std::vector<std::string>{"x"});
  EXPECT_EQ(session.step(Views{Floats{"", {1, 1}, {3}}}).loss, 3);
  EXPECT_EQ(session.step(Views{Array<double, DType::Float64>{"x", {1, 1}, {4}}}).loss, 4);
  alignas(float) char bytes[5];
  float five = 5;
  std::memcpy(bytes + 1, &five, sizeof five);
  std::vector<int64_t> sizes = {1, 1};
  EXPECT_EQ(session.step(Views{{"x", DType::Float32, sizes, bytes + 1}}).loss, 5);
}

TEST(Session, CompilesANumberIn) {
  Graph graph = Graph::parse(R"(graph(%w : Tensor, %n : int, %t : Tensor):
  %scaled : Tensor = aten::mul(%w, %n)
  %loss : Tensor = aten::mul(%scaled, %t)
  return (%loss))");
  Session session(graph, {{"lr", "0"}}, Views{Floats{"w", {}, {1}}});
  for (auto [n, t] : {std::pair{2, 1.F}, {3, 1.F}, {3, 5.F}, {2, 5.F}})
    EXPECT_EQ(session.step(Views{Longs{"n", {}, {n}}, Floats{"t", {}, {t}}}).loss, n * t);

  Session withBuffer(graph, {}, Views{Floats{"w", {}, {1}}}, Views{Longs{"n", {}, {2}}});
  EXPECT_EQ(withBuffer.evaluate(Views{Floats{"t", {}, {1}}}).loss, 2);
  withBuffer.write(Longs{"n", {}, {7}});
  EXPECT_EQ(withBuffer.evaluate(Views{Floats{"t", {}, {1}}}).loss, 7);
}

TEST(Session, RefusesABadBatchAndChangesNothing) {
  Session session(classifierGraph(), classifierOptions());
  LabelledRows good(0, 4), badLabel(0, 4);
  badLabel.y.values[3] = 2;
  session.step(good.views());
  std::vector<float> before = modelOf(session);
  EXPECT_REFUSED(session.step(badLabel.views()), "classifier.ir:13:");
  EXPECT_REFUSED(session.step(Views{good.x}), "neither the model nor the batch has a tensor named 'y'");
  EXPECT_REFUSED(session.step(Views({good.x, good.x, good.y})), "two tensors of the batch have the name 'x'");
  EXPECT_REFUSED(session.step(Views({good.x, Longs{"", {1}, {0}}})), "either each tensor of a batch has a name");
  EXPECT_REFUSED(session.step(Views({good.x, good.y, Floats{"w1", {}, {0}}})), "'w1' belongs to the model");
  EXPECT_REFUSED(session.step(Views(3, Floats{"", {}, {0}})), "the batch has 3 tensors, but the graph takes 2: x, y");
  EXPECT_REFUSED(session.step(Views({Longs{"x", {1, 3}, {1, 2, 3}}, good.y})),
                 "%x is declared Float, but 'x' in the batch holds Long");
  EXPECT_REFUSED(session.step(Views({Floats{"x", {4, 1}, {1, 2, 3, 4}}, good.y})), "aten::linear");
  EXPECT_REFUSED(session.step(Views({Floats{"x", {-4, 3}, {0}}, good.y})), "cannot have the sizes [-4, 3]");
  EXPECT_REFUSED(session.step(Views({Floats{"x", {4, 3}, {}}, good.y})), "its data is null");
  EXPECT_EQ(modelOf(session), before);
  EXPECT_EQ(session.step(good.views()).step, 2);
}

TEST(Session, RefusesBadOptions) {
  EXPECT_REFUSED(dotSession({{"momentun", "0.9"}}), "a session has no option 'momentun'; did you mean 'momentum'?");
  EXPECT_REFUSED(dotSession({{"epochs", "2"}}), "a session has no option 'epochs'");
  EXPECT_REFUSED(dotSession({{"lr", "fast"}}), "--lr=fast: expected a number");
  EXPECT_REFUSED(dotSession({{"threads", "1.5"}}), "--threads=1.5: expected a whole number");
  EXPECT_REFUSED(dotSession({{"nesterov", "yes"}}), "--nesterov=yes: expected true or false");
  EXPECT_REFUSED(dotSession({{"precision", "fp8"}}), "--precision=fp8: expected fp32, bf16 or fp16");
  EXPECT_REFUSED(dotSession({{"tie", "v=u"}}), "the model has no tensor named 'u'");
  EXPECT_REFUSED(dotSession({{"lr-schedule", "cosine"}}).step(Views{rows({1})}), "needs the length of the run");
}

TEST(Session, AccumulatesOverBatchesOfDifferentSizes) {
  Session session = dotSession({{"lr", "1"}, {"accumulate", "2"}});
  EXPECT_EQ(session.step(Views{rows({1, 2})}).step, 0);
  EXPECT_EQ(weightOf(session), 1);
  EXPECT_EQ(session.step(Views{rows({5})}).step, 1);
  EXPECT_EQ(weightOf(session), 1 - 4);
}

TEST(Session, ReportsSkipsAndDivergence) {
  Session scaled = dotSession({{"precision", "fp16"}});
  EXPECT_EQ(scaled.step(Views{rows({INFINITY})}).skipped, 1);
  EXPECT_EQ(weightOf(scaled), 1);
  EXPECT_EQ(scaled.step(Views{rows({1})}).lossScale, 64);

  Scratch scratch;
  Session plain = dotSession({});
  EXPECT_REFUSED(plain.step(Views{rows({NAN})}), "the run diverged at step 1: the loss is nan");
  EXPECT_REFUSED(plain.save(scratch / "model"), "'w' is not finite");
}

TEST(Session, ChangesTheRateUnderItsScheduleAndGroups) {
  Graph graph = Graph::parse(R"(graph(%w : Tensor, %v : Tensor):
  %loss : Tensor = aten::add(%w, %v)
  return (%loss))");
  Session session(graph, {{"lr", "1"}, {"lr-schedule", "exponential:0.5"}, {"param-group", "v:lr=3"}},
                  Views{Floats{"w", {}, {0}}, Floats{"v", {}, {0}}});
  session.step({});
  session.setLearningRate(8);
  EXPECT_EQ(session.step({}).learningRate, 4);
  session.setLearningRate(64);
  EXPECT_EQ(session.step({}).learningRate, 16);
  EXPECT_EQ(weightOf(session), -21);
  EXPECT_EQ(weightOf(session, "v"), -63);
  EXPECT_REFUSED(session.setLearningRate(NAN), "must be finite and at least 0");
}

TEST(Session, EvaluatesWithoutChangingTheRun) {
  Session plain(classifierGraph(), classifierOptions()), watched(classifierGraph(), classifierOptions());
  LabelledRows test(20, 7);
  for (int64_t step = 0; step < 3; ++step) {
    Evaluation evaluation = watched.evaluate(test.views());
    std::vector<Tensor> outputs = watched.forward(test.views());
    ASSERT_EQ(outputs.size(), 2U);
    EXPECT_FLOAT_EQ(floatsOf(outputs[0]).front(), evaluation.loss);
    EXPECT_EQ(evaluation.metrics.at(0).name, "accuracy");
    EXPECT_EQ(floatsOf(outputs[1]).front(), evaluation.metrics[0].value);
    LabelledRows batch(4 * step, 4);
    EXPECT_EQ(watched.step(batch.views()).loss, plain.step(batch.views()).loss);
  }
  EXPECT_EQ(modelOf(watched), modelOf(plain));
}

TEST(Session, RunsAnotherGraphOverItsTensors) {
  Graph predict = Graph::parse(R"(graph(%q : Tensor, %w : Tensor):
  %half : float = prim::Constant[value=0.5]()
  %true : bool = prim::Constant[value=1]()
  %y : Tensor = aten::mul(%q, %w)
  %kept : Tensor = aten::dropout(%y, %half, %true)
  return (%kept))");
  Session session = dotSession({{"lr", "1"}});
  Floats q{"q", {3}, {1, 2, 3}};
  std::vector<Tensor> before = session.forward(predict, Views{q});
  session.step(Views{rows({3})});
  EXPECT_EQ(floatsOf(session.forward(predict, Views{q}).at(0)), (std::vector<float>{-2, -4, -6}));
  EXPECT_EQ(floatsOf(before.at(0)), q.values);
}

TEST(Session, ReadsAndWritesTensorsByAnyOfTheirNames) {
  Session session(dotGraph(), {{"lr", "1"}, {"tie", "w=shared"}},
                  Views{Floats{"shared", {1}, {1}}, Longs{"count", {}, {0}}}, Views{Floats{"unused", {1}, {9}}});
  EXPECT_EQ(session.parameterNames(), std::vector<std::string>{"shared"});
  EXPECT_EQ(session.bufferNames(), (std::vector<std::string>{"count", "unused"}));
  session.step(Views{rows({1})});
  session.write(Floats{"w", {1}, {10}});
  EXPECT_EQ(session.step(Views{rows({1})}).loss, 10);
  EXPECT_EQ(weightOf(session, "shared"), 9);
  EXPECT_EQ(weightOf(session, "unused"), 9);
  EXPECT_REFUSED(session.read("gradus.step"), "no parameter or buffer named 'gradus.step'");
  EXPECT_REFUSED(session.write(Floats{"w", {2}, {1, 2}}),
                 "'w' is Float(1), so it cannot take a tensor that is Float(2)");
}

/// The loss is the sum of a w x.
Graph scaledGraph(const std::string &typeOfA) {
  return Graph::parse("graph(%x : Tensor, %w : Tensor, %a : " + typeOfA + R"():
  %product : Tensor = aten::mul(%x, %w)
  %scaled : Tensor = aten::mul(%product, %a)
  %loss : Tensor = aten::sum(%scaled)
  return (%loss))");
}

TEST(Session, AWriteReachesAGraphThatTakesTheTensorAsANumber) {
  Session session(scaledGraph("Tensor"), {{"lr", "0"}}, Views{Floats{"w", {1}, {1}}}, Views{Floats{"a", {}, {1}}});
  session.step(Views{rows({2})});
  session.setGraph(scaledGraph("float"));
  EXPECT_EQ(session.step(Views{rows({2})}).loss, 2);
  session.write(Floats{"a", {}, {5}});
  EXPECT_EQ(session.step(Views{rows({2})}).loss, 10);
}

TEST(Session, ANumberFollowsTheTensorThatTrainingChanges) {
  Graph byInput = scaledGraph("float"), byAttribute = Graph::parse(R"(graph(%self : __torch__.Net, %x : Tensor):
  %inner : __torch__.Inner = prim::GetAttr[name="inner"](%self)
  %gain : float = prim::GetAttr[name="gain"](%inner)
  %scaled : Tensor = aten::mul(%x, %gain)
  return (%scaled))");
  Session session(scaledGraph("Tensor"), {{"lr", "0.25"}, {"freeze", "w"}, {"tie", "inner.gain=a"}},
                  Views{Floats{"w", {1}, {1}}, Floats{"a", {}, {1}}});
  for (float expected : {0.75F, 0.5F}) {
    session.step(Views{rows({1})});
    for (const Graph &graph : {byInput, byAttribute})
      EXPECT_EQ(floatsOf(session.forward(graph, Views{rows({1})}).at(0)).at(0), expected);
  }
}

TEST(Session, UpgradesAnotherGraphWithItsOwnUpgraders) {
  Scratch scratch;
  std::ofstream(scratch / "upgraders") << R"(upgrader less_0_2
replaces my::less(Tensor self, Tensor other) -> Tensor
graph(%self : Tensor, %other : Tensor):
  %result : Tensor = aten::sub(%self, %other)
  return (%result)
)";
  Graph old = Graph::parse(R"(graph(%x : Tensor, %w : Tensor):
  %y : Tensor = my::less(%x, %w)
  return (%y))",
                           "old.ir", 2);
  Session session = dotSession({{"upgraders", scratch / "upgraders"}});
  EXPECT_EQ(floatsOf(session.forward(old, Views{rows({5})}).at(0)).at(0), 4);
}

TEST(Session, WritesTheMasterOfA16BitParameterToo) {
  using BFloats = Array<uint16_t, DType::BFloat16>;
  constexpr uint16_t One = 0x3F80, Eight = 0x4100;
  Session session(dotGraph(), {{"lr", "1"}}, Views{BFloats{"w", {1}, {One}}});
  session.step(Views{rows({1})});
  session.write(BFloats{"w", {1}, {Eight}});
  session.step(Views{rows({1})});
  EXPECT_EQ(session.step(Views{rows({1})}).loss, 7);
}

} // namespace
} // namespace gradus::api
