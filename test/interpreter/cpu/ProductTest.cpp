#include "test/interpreter/cpu/Stages.h"
#include "test/random/Writer.h"

#include "llvm/ADT/StringSet.h"

namespace gradus::test {
namespace {

struct Sizes {
  int64_t rows, depth, columns;
};

constexpr Sizes AwkwardSizes[] = {
    {1, 1, 1},       {1, 37, 65},   {33, 19, 1},    {2, 2, 2}, {7, 1, 17}, // Too thin for a tile.
    {5, 3, 15},      {13, 34, 63},  {29, 31, 129},                         // Tails in rows, terms and lanes.
    {12, 32, 128},                                                         // A weight in blocks.
    {50, 18, 512},                                                         // Rows that share cache sets.
    {35, 17, 20},    {49, 199, 40}, {37, 2051, 66}, // Terms that end inside a pair, or a matrix unit's step.
    {25, 3302, 70},                                 // Several blocks of terms.
    {14, 1030, 520},                                // A weight whose prefetches are queued.
    {530, 1700, 33},                                // More rows than keep their partial sums.
};

/// A matrix that lies in memory by rows or by columns.
Var matrix(Writer &w, StringRef role, DType dtype, int64_t rows, int64_t columns, bool isTransposed) {
  return isTransposed ? w.call("t", {w.input(role, dtype, {columns, rows})}) : w.input(role, dtype, {rows, columns});
}

TEST(CpuProduct, AgreesAtAwkwardSizesInEveryLayoutAndType) {
  for (auto [typeNumber, dtype] :
       llvm::enumerate(std::array{DType::Float, DType::BFloat16, DType::Half, DType::Double}))
    for (auto [tilesNumber, tiles] : llvm::enumerate(TileSets)) {
      Writer w(0, 1 << 20);
      Vars results;
      for (auto [number, sizes] : llvm::enumerate(AwkwardSizes)) {
        // Over the tile sets, each size meets all four orders in each type.
        size_t order = number + tilesNumber + typeNumber;
        bool isWeight = (number + tilesNumber / 2 + typeNumber / 2) % 2;
        Var a = matrix(w, "x", dtype, sizes.rows, sizes.depth, order & 1);
        results.push_back(
            w.call("mm", {a, matrix(w, isWeight ? "w" : "x", dtype, sizes.depth, sizes.columns, order & 2)}));
      }
      Job job = Job::forward(w.text(results));
      Judge judge = judgeOf(job);
      EXPECT_EQ(findMismatch(job, judge, cpuBackend(tiles, 1 + (tilesNumber + typeNumber) % 3)), "")
          << nameOf(dtype).str() << " on " << tiles.str();
    }
}

TEST(CpuProduct, ManyProductsGoThroughOneHugeWeightToAndFro) {
  Writer w(0, 1 << 20);
  Var weight = w.weight(DType::Float, {730, 730}), state = w.input("x", DType::Float, {2, 730});
  for (int step = 0; step < 12; ++step)
    state = w.call("tanh", {w.call("mul", {w.call("mm", {state, weight}), 0.1})});
  std::vector<Stage> stages = stagesOfAgreeingRun(Job::forward(w.text({state})), "avx512", 3);
  EXPECT_EQ(llvm::count_if(stages, [](const Stage &stage) { return stage.descending; }), 6);
}

TEST(CpuProduct, ADeepGradientHasTheSameBitsAtAnyCountOfThreads) {
  Writer w(0, 1 << 20);
  Var x = w.call("tanh", {w.input("x", DType::Float, {4096, 128})});
  Job job = Job::forward(w.text({w.call("mm", {w.call("t", {x}), w.input("x", DType::Float, {4096, 128})})}));
  Judge judge = judgeOf(job);
  Observations bits;
  for (unsigned threads : {2, 3})
    EXPECT_EQ(findMismatch(job, judge, cpuBackend("avx512", threads), bits), "");
}

TEST(CpuProduct, ASmallBatchTrainsItsWeightsInHalves) {
  // An odd number of terms, then a weight in blocks.
  constexpr const char *Text = R"(
graph(%x : Float(7, 333), %w.odd : Float(130, 333), %w.blocks : Float(256, 130)):
  %y = aten::linear(%x, %w.odd)
  %h = aten::tanh(%y)
  %z = aten::linear(%h, %w.blocks)
  %squares = aten::mul(%z, %z)
  %loss = aten::mean(%squares)
  return (%loss))";
  for (DType precision : {DType::Float, DType::BFloat16, DType::Half}) {
    Job job = Job::training(Text, {.precision = {.precision = precision}, .optimizer = {.learningRate = 1e-3}});
    Judge judge = judgeOf(job);
    for (StringRef tiles : {"avx2", "avx512-bf16", "amx"}) {
      Observations bits;
      llvm::StringSet<> halved;
      auto note = [&](const Plan &plan) {
        for (const Launch &launch : plan.launches)
          if (launch.stage.tile && launch.stage.isBatched())
            halved.insert(launch.stage.factorSlot().value->name);
      };
      EXPECT_EQ(findMismatch(job, judge, cpuBackend(tiles, 2, note), bits), "") << tiles.str();
      EXPECT_TRUE(halved.contains("w.odd") && halved.contains("w.blocks")) << tiles.str();
      if (tiles != "amx")
        EXPECT_EQ(findMismatch(job, judge, cpuBackend(tiles, 3), bits), "") << tiles.str();
    }
  }
}

/// Dot products of two rows need no tile, and are far smaller here.
bool isUntiledProduct(const Stage &stage) {
  return !stage.tile && llvm::any_of(stage.accumulators, [](const Accumulator &sum) { return sum.factor >= 0; }) &&
         stage.rowCount() * stage.columnCount() * stage.extent(stage.inner) > 50000;
}

TEST(CpuProduct, HeadsThatCutAcrossAWeightsBlocksKeepTheTile) {
  // With few features the gradient of the heads is read as it lies, and with many it is copied first.
  for (int features : {24, 64}) {
    Job job = Job::training(gradus::format(R"(
graph(%w.x : Float(1, 100, {0}), %w.in : Float(576, {0})):
  %one : int = prim::Constant[value=1]()
  %two : int = prim::Constant[value=2]()
  %three : int = prim::Constant[value=3]()
  %split : int[] = prim::Constant[value=[1, 100, 24, 24]]()
  %x = aten::tanh(%w.x)
  %all = aten::linear(%x, %w.in)
  %tokens = aten::reshape(%all, %split)
  %heads = aten::transpose(%tokens, %one, %two)
  %parts : Tensor[] = aten::chunk(%heads, %three, %one)
  %q : Tensor, %k : Tensor, %v : Tensor = prim::ListUnpack(%parts)
  %y = aten::scaled_dot_product_attention(%q, %k, %v)
  %wave = aten::sin(%y)
  %loss = aten::mean(%wave)
  return (%loss))",
                                           features),
                            {.optimizer = {.learningRate = 1e-3}});
    for (StringRef tiles : {"avx2", "avx512"})
      EXPECT_EQ(llvm::count_if(stagesOfAgreeingRun(job, tiles), isUntiledProduct), 0)
          << features << " features on " << tiles.str();
  }
}

TEST(CpuProduct, HalvesOfAFlattenedImageKeepTheTile) {
  Job job = Job::training(R"(
graph(%x : Float(6, 16, 7, 7), %w.filters : Float(19, 16, 1, 1), %w.out : Float(70, 931)):
  %one : int = prim::Constant[value=1]()
  %image = aten::conv2d(%x, %w.filters)
  %active = aten::tanh(%image)
  %features = aten::flatten(%active, %one)
  %y = aten::linear(%features, %w.out)
  %wave = aten::sin(%y)
  %loss = aten::mean(%wave)
  return (%loss))",
                          {.optimizer = {.learningRate = 1e-3}});
  EXPECT_EQ(llvm::count_if(stagesOfAgreeingRun(job, "avx2"), isUntiledProduct), 0);
}

} // namespace
} // namespace gradus::test
