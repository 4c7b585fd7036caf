// Graphs whose loops must take a certain form to be quick, and still give the reference's numbers.
#include "interpreter/cpu/Blocking.h"
#include "test/interpreter/cpu/ImageGradient.h"
#include "test/interpreter/cpu/Stages.h"

namespace gradus::test {
namespace {

TEST(CpuArrange, AScatterOfShortRowsIsSharedOutByDestination) {
  Job job = Job::forward(R"(
graph(%w : Float(700, 17), %x_of700 : Long(5000), %x : Float(5000, 17)):
  %zero : int = prim::Constant[value=0]()
  %sums = aten::index_add(%w, %zero, %x_of700, %x)
  %last = aten::index_copy(%w, %zero, %x_of700, %x)
  return (%sums, %last))");
  Judge judge = judgeOf(job);
  Observations bits;
  for (unsigned threads : {1, 2, 5}) {
    auto hasOwners = [&](const Stage &stage) { return stage.hasOwners && stage.rowCount() == threads; };
    EXPECT_EQ(llvm::count_if(stagesOfAgreeingRun(job, "avx2", threads), hasOwners), 2);
    EXPECT_EQ(findMismatch(job, judge, cpuBackend("avx512", threads), bits), "");
  }
}

TEST(CpuArrange, AScattersShortRowsAreNotSplitInsideACacheLine) {
  for (auto [width, owned] : {std::pair(80, 1), std::pair(96, 0)}) {
    Job job = Job::forward(gradus::format(R"(
graph(%w : Float(700, {0}), %x_of700 : Long(2000), %x : Float(2000, {0})):
  %zero : int = prim::Constant[value=0]()
  %sums = aten::index_add(%w, %zero, %x_of700, %x)
  return (%sums))",
                                          width));
    EXPECT_EQ(llvm::count_if(stagesOfAgreeingRun(job, "avx512"), std::mem_fn(&Stage::hasOwners)), owned) << width;
  }
}

TEST(CpuArrange, AMapTransposesOnlyTheOperandsThatLieAcross) {
  Job job = Job::forward(R"(
graph(%x : Float(37, 70), %x.across : Float(70, 37), %x.mask : Half(37, 70)):
  %turned = aten::t(%x.across)
  %wave = aten::sin(%turned)
  %sum = aten::add(%x, %wave)
  %y = aten::mul(%sum, %x.mask)
  return (%y, %sum))");
  for (StringRef tiles : TileSets) {
    std::vector<Stage> stages = stagesOfAgreeingRun(job, tiles);
    ASSERT_EQ(stages.size(), 1);
    ASSERT_GE(stages[0].transposed, 0);
    EXPECT_EQ(stages[0].exprs[stages[0].transposedValue].primitive, Primitive::Sin);
  }
}

TEST(CpuArrange, APoolsGradientIsStoredInWholeVectors) {
  for (int side : {2, 3}) {
    Job job = Job::gradient(gradus::format(R"(
graph(%w : Float(3, 2, 12, 114)):
  %kernel : int[] = prim::Constant[value=[{0}, {0}]]()
  %y = aten::max_pool2d(%w, %kernel)
  %wave = aten::sin(%y)
  %loss = aten::sum(%wave)
  return (%loss))",
                                           side));
    for (StringRef tiles : {"avx2", "avx512"})
      EXPECT_TRUE(llvm::any_of(stagesOfAgreeingRun(job, tiles), std::mem_fn(&Stage::interleaves))) << tiles.str();
  }
}

TEST(CpuArrange, BlocksOfAConvolutionLieInsideATapAndServeManyRuns) {
  for (StringRef dtype : {"Float", "BFloat16"}) {
    Job job = Job::gradient(gradus::format(R"(
graph(%w.image : {0}(3, 7, 7, 451), %w : {0}(67, 451, 2, 3)):
  %order : int[] = prim::Constant[value=[0, 3, 1, 2]]()
  %image = aten::permute(%w.image, %order)
  %y = aten::conv2d(%image, %w)
  %wave = aten::sin(%y)
  %loss = aten::sum(%wave)
  return (%loss, %y))",
                                           dtype));
    auto isCutInside = [](const Stage &stage) {
      return stage.tile && stage.kind != Stage::Pack && Blocking(stage).level > 0 &&
             Blocking(stage).sharingRows > stage.extent(stage.rows.back());
    };
    for (auto [number, tiles] : llvm::enumerate(TileSets)) {
      std::vector<Stage> stages = stagesOfAgreeingRun(job, tiles, 1 + number % 3);
      if (tiles.starts_with("avx"))
        EXPECT_TRUE(llvm::any_of(stages, isCutInside)) << dtype.str() << " on " << tiles.str();
    }
  }
}

TEST(CpuArrange, AProductIsNotSplitAcrossTheRunsOfAnOperand) {
  Job job = Job::forward(R"(
graph(%x : Float(11, 127, 40), %x.other : Float(1397, 24)):
  %zero : int = prim::Constant[value=0]()
  %one : int = prim::Constant[value=1]()
  %sums = aten::cumsum(%x, %zero)
  %swapped = aten::transpose(%sums, %zero, %one)
  %rows = aten::flatten(%swapped, %zero, %one)
  %turned = aten::t(%x.other)
  %y = aten::mm(%turned, %rows)
  return (%y))");
  EXPECT_TRUE(
      llvm::any_of(stagesOfAgreeingRun(job, "avx2"), [](const Stage &stage) { return stage.tile.has_value(); }));
}

TEST(CpuArrange, AGroupNormsLanesSpanItsGroups) {
  for (StringRef dtype : {"Float", "BFloat16"})
    for (StringRef parameters : {"%w, %w.bias", "%none, %none"}) {
      Job job = Job::gradient(gradus::format(R"(
graph(%w.image : {0}(3, 9, 7, 48), %w.filter : {0}(48, 48, 1, 1), %w : {0}(48), %w.bias : {0}(48)):
  %order : int[] = prim::Constant[value=[0, 3, 1, 2]]()
  %groups : int = prim::Constant[value=16]()
  %none : NoneType = prim::Constant()
  %image = aten::permute(%w.image, %order)
  %x = aten::conv2d(%image, %w.filter)
  %y = aten::group_norm(%x, %groups, {1})
  %z = aten::conv2d(%y, %w.filter)
  %wave = aten::sin(%z)
  %loss = aten::sum(%wave)
  return (%loss))",
                                             dtype, parameters));
      for (const Stage &stage : stagesOfAgreeingRun(job, "avx512"))
        if (stage.rowCount() * stage.extent(stage.inner) >= 3 * 9 * 7)
          EXPECT_GE(stage.extent(stage.vector), 16) << dtype.str() << " with " << parameters.str();
    }
}

TEST(CpuArrange, AnOddImagesPhasesAreWrittenOnce) {
  auto countStages = [](int side) {
    Job job = imageGradient(gradus::format("%w.image : Float(3, {0}, {0}, 40), %x : Float(40, 1, 3, 3)", side),
                            "aten::conv2d(%image, %x, %none, %two, %one, %one, %channels)");
    // A part that is computed into its place leaves a plain copy, which never runs.
    return llvm::count_if(stagesOfAgreeingRun(job, "avx512"), [](const Stage &stage) { return !stage.isPlainCopy(); });
  };
  // One stage cuts off the longer phases.
  EXPECT_EQ(countStages(13), countStages(14) + 1);
}

TEST(CpuArrange, ADepthwiseFiltersGradientTakesItsWindowsInBlocks) {
  for (auto [side, block] : {std::pair(7, 7), std::pair(12, 6)}) {
    Job job = imageGradient(gradus::format("%w.image : Float(16, {0}, {0}, 40), %w.taps : Float(40, 1, 3, 3)", side),
                            "aten::conv2d(%image, %w.taps, %none, %one, %one, %one, %channels)");
    EXPECT_TRUE(llvm::any_of(stagesOfAgreeingRun(job, "avx512"), [&](const Stage &stage) {
      return stage.extent(stage.unrolled) == 9 && stage.extent(stage.inner.back()) == block && stage.lanes == 16;
    })) << side;
  }
}

} // namespace
} // namespace gradus::test
