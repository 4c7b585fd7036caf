// Formulas that take another way at large sizes, against graphs that spell out the usual one.
#include "test/interpreter/cpu/RelativeError.h"
#include "test/interpreter/cpu/Stages.h"

namespace gradus::test {
namespace {

Observations resultsOf(const Job &job, StringRef tiles = "avx2") { return Session(job, cpuBackend(tiles, 2)).play(); }

void expectClose(const Observations &actual, const Observations &expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto &[name, tensor] : actual)
    EXPECT_LT(errorOf(tensor, expected.at(name)), tolerance) << name;
}

/// The most rows that a product of the graph gives.
int64_t mostProductRows(const Job &job) {
  int64_t most = 0;
  job.graphs[0]->body().walk([&](const Node &node) {
    if (node.primitive() == Primitive::Contract)
      most = std::max(most, node.output()->type.sizes()[0]);
  });
  return most;
}

/// `between` stands between a lookup of 6 x 50 rows and `layer`.
Job lookupJob(StringRef layer, int padding, StringRef between) {
  return Job::gradient(gradus::format(R"(
graph(%index_of9 : Long(6, 50), %w.table : Float(10, 24), %w.input : Float(32, 24), %w.hidden : Float(32, 8),
      %w.bias : Float(32), %w.more : Float(32), %state : Float(1, 6, 8)):
  %padding : int = prim::Constant[value={0}]()
  %one : int = prim::Constant[value=1]()
  %rate : float = prim::Constant[value=0.]()
  %yes : bool = prim::Constant[value=1]()
  %no : bool = prim::Constant[value=0]()
  %states : Tensor[] = prim::ListConstruct(%state, %state)
  %weights : Tensor[] = prim::ListConstruct(%w.input, %w.hidden, %w.bias, %w.more)
  %rows = aten::embedding(%w.table, %index_of9, %padding)
  %passed = aten::{1}(%rows)
  %x = aten::{1}(%passed)
  {2}
  %wave = aten::sin(%y)
  %loss = aten::sum(%wave)
  return (%loss, %y))",
                                      padding, between, layer));
}

TEST(Shortcuts, ALayerAfterALookupMultipliesTheTable) {
  for (StringRef layer : {"%y = aten::linear(%x, %w.input, %w.bias)",
                          "%y, %h, %c = aten::lstm(%x, %states, %weights, %yes, %one, %rate, %yes, %no, %yes)"})
    for (int padding : {-1, 3}) {
      Job quick = lookupJob(layer, padding, "contiguous"), plain = lookupJob(layer, padding, "neg");
      EXPECT_LT(mostProductRows(quick), 300);
      EXPECT_EQ(mostProductRows(plain), 300);
      // No index picks the last row.
      for (Job *job : {&quick, &plain})
        job->initialState.at("w.table").set(239, NAN);
      Observations actual = resultsOf(quick), expected = resultsOf(plain);
      for (Observations *results : {&actual, &expected})
        std::erase_if(*results, [](const auto &entry) { return !entry.first.starts_with("result"); });
      expectClose(actual, expected, 1e-5);
    }
}

/// Four rows of a table are looked up 4096 times.
Job frequentLookups(const StepOptions &options, StringRef between = "contiguous") {
  return Job::training(gradus::format(R"(
graph(%index_of4 : Long(4096), %w.table : Float(4, 32), %w.layer : Float(8, 32)):
  %hundredth : float = prim::Constant[value=0.01]()
  %small = aten::mul(%w.table, %hundredth)
  %rows = aten::embedding(%small, %index_of4)
  %passed = aten::{0}(%rows)
  %x = aten::{0}(%passed)
  %y = aten::linear(%x, %w.layer)
  %loss = aten::sum(%y)
  return (%loss))",
                                      between),
                       options);
}

TEST(Shortcuts, TheSummedGradientOfARowNeedNotFitIntoHalf) {
  StepOptions options{.precision = {.precision = DType::Half},
                      .optimizer = {.learningRate = 1e-4, .momentum = 0.9},
                      .lossScale = {.kind = LossScaleOptions::Kind::Static, .initial = 256}};
  Job quick = frequentLookups(options);
  EXPECT_LT(mostProductRows(quick), 4096);
  Observations actual = resultsOf(quick), expected = resultsOf(frequentLookups(options, "neg"));
  EXPECT_EQ(actual.at("gradus.skipped").get(0).toDouble(), 0);
  for (const char *name : {"gradus.momentum.w.table", "gradus.momentum.w.layer"})
    EXPECT_LT(errorOf(actual.at(name), expected.at(name)), 0x1p-9) << name;
}

TEST(Shortcuts, ATableIsMultipliedOnlyIfOneRankLooksItUpOften) {
  EXPECT_LT(mostProductRows(frequentLookups({.ranks = 8})), 4096);
  EXPECT_EQ(mostProductRows(frequentLookups({.ranks = 1024})), 4096);
}

/// A mask that hides nothing makes attention a plain softmax, with a derived gradient.
Job attentionJob(StringRef type, int queries, int keys, bool isCausal, bool isMasked) {
  return Job::gradient(gradus::format(R"(
graph(%w.query : {0}(2, 3, {1}, 8), %w.key : {0}(2, 3, {2}, 8), %w.value : {0}(2, 3, {2}, 12), %w.mix : Float(2, 3, {1}, 12)):
  %sizes : int[] = prim::Constant[value=[{1}, {2}]]()
  %bool : int = prim::Constant[value=11]()
  %rate : float = prim::Constant[value=0.]()
  %scale : float = prim::Constant[value=5000.]()
  %no : bool = prim::Constant[value=0]()
  %causal : bool = prim::Constant[value={3}]()
  %none : NoneType = prim::Constant()
  %all = aten::ones(%sizes, %bool)
  %earlier = aten::tril(%all)
  %y = aten::scaled_dot_product_attention(%w.query, %w.key, %w.value, {4}, %rate, {5}, %scale)
  %mixed = aten::mul(%y, %w.mix)
  %loss = aten::sum(%mixed)
  return (%loss, %y))",
                                      type, queries, keys, int{isCausal},
                                      !isMasked  ? "%none"
                                      : isCausal ? "%earlier"
                                                 : "%all",
                                      isMasked ? "%no" : "%causal"));
}

TEST(Shortcuts, LongAttentionComputesItsWeightsAgain) {
  for (auto [queries, keys, isCausal] : {std::tuple(777, 777, true), {901, 650, true}, {530, 701, false}}) {
    Job job = attentionJob("Float", queries, keys, isCausal, false);
    int64_t heldBytes = 0;
    auto note = [&](const Plan &plan) { heldBytes = plan.arenaBytes + 2 * plan.localBytes; };
    Observations actual = Session(job, cpuBackend("avx512", 2, note)).play();
    expectClose(actual, resultsOf(attentionJob("Float", queries, keys, isCausal, true)), 1e-4);
    // Less than the weights of the six heads.
    EXPECT_LT(heldBytes, (isCausal ? 3 : 6) * queries * keys * sizeof(float));
  }
  // Each is rounded to 8 bits at other places.
  expectClose(resultsOf(attentionJob("BFloat16", 777, 777, true, false), "avx512-bf16"),
              resultsOf(attentionJob("BFloat16", 777, 777, true, true)), 0x1p-6);
}

TEST(Shortcuts, AnUpdateThatWaitsComputesItsShallowGradientAgain) {
  StepOptions clipped{.optimizer = {.learningRate = 0.1, .momentum = 0.9, .maxGradientNorm = 0.1}}, scaled = clipped;
  scaled.precision.precision = DType::Half;
  // At this scale only the product overflows, and only in the first step.
  scaled.lossScale = {.kind = LossScaleOptions::Kind::Dynamic, .initial = 0x1p14};
  for (const StepOptions &options : {clipped, scaled}) {
    Job job = Job::training(R"(
graph(%x : Float(3, 2003), %mix : Float(3, 2111), %w.large : Float(2111, 2003)):
  %y = aten::linear(%x, %w.large)
  %mixed = aten::mul(%y, %mix)
  %loss = aten::sum(%mixed)
  return (%loss))",
                            options);
    int64_t heldBytes = 0;
    auto note = [&](const Plan &plan) { heldBytes = plan.arenaBytes + 2 * plan.localBytes; };
    Observations actual = Session(job, cpuBackend("avx512", 2, note)).play();
    Observations expected = Session(job, throwIf(createBackend("reference", {}))).play();
    // Another order of the sum may round a gradient to the next 16-bit number.
    bool isScaled = options.precision.precision == DType::Half;
    for (const char *name : {"w.large", "gradus.momentum.w.large"})
      EXPECT_LT(errorOf(actual.at(name), expected.at(name)), isScaled ? 0x1p-10 : 1e-5) << name;
    if (isScaled)
      EXPECT_EQ(actual.at("gradus.skipped").get(0).toDouble(), 1);
    EXPECT_LT(heldBytes, 2111 * 2003);
  }
}

} // namespace
} // namespace gradus::test
