// Graphs with buffers larger than any random program's.
#include "test/interpreter/cpu/Stages.h"

namespace gradus::test {
namespace {

bool readsAhead(const Stage &stage) {
  return llvm::any_of(stage.slots, [](const Slot &slot) { return slot.readAhead > 0; });
}

TEST(CpuStreams, WindowsAndSweepsReadAhead) {
  std::vector<Stage> stages = stagesOfAgreeingRun(Job::forward(R"(
graph(%x : Float(4, 60, 60, 40), %w : Float(40, 1, 3, 3), %x.long : Float(8, 501, 160)):
  %one : int[] = prim::Constant[value=[1]]()
  %order : int[] = prim::Constant[value=[0, 3, 1, 2]]()
  %groups : int = prim::Constant[value=40]()
  %none : NoneType = prim::Constant()
  %image = aten::permute(%x, %order)
  %y = aten::conv2d(%image, %w, %none, %one, %one, %one, %groups)
  %back : int[] = prim::Constant[value=[0, 2, 3, 1]]()
  %z = aten::permute(%y, %back)
  %sums = aten::sum(%x.long, %one)
  return (%z, %sums))"),
                                                  "avx2");
  EXPECT_TRUE(llvm::any_of(stages, [](const Stage &stage) { return stage.sweep && readsAhead(stage); }));
  EXPECT_TRUE(llvm::any_of(stages, [](const Stage &stage) { return !stage.sweep && readsAhead(stage); }));
}

TEST(CpuStreams, AGroupFetchesItsNextChunk) {
  std::vector<Stage> stages = stagesOfAgreeingRun(Job::forward(R"(
graph(%x : Float(530, 1001)):
  %one : int = prim::Constant[value=1]()
  %y = aten::log_softmax(%x, %one)
  return (%y))"),
                                                  "avx512");
  EXPECT_TRUE(llvm::any_of(stages, [](const Stage &stage) { return !stage.hasColumns() && readsAhead(stage); }));
}

TEST(CpuStreams, AProductFetchesItsGroupsNextChunk) {
  std::vector<Stage> stages = stagesOfAgreeingRun(Job::forward(R"(
graph(%x : Float(22000, 24), %w : Float(24, 96), %w.last : Float(96, 8)):
  %hidden = aten::mm(%x, %w)
  %y = aten::mm(%hidden, %w.last)
  return (%y))"),
                                                  "avx2");
  EXPECT_TRUE(llvm::any_of(stages, [](const Stage &stage) { return stage.tile && readsAhead(stage); }));
}

TEST(CpuStreams, ADeepProductFetchesItsNextTerms) {
  std::vector<Stage> stages = stagesOfAgreeingRun(Job::forward(R"(
graph(%x : Float(19200, 29), %x.right : Float(19200, 35)):
  %across = aten::t(%x)
  %y = aten::mm(%across, %x.right)
  return (%y))"),
                                                  "avx2");
  EXPECT_TRUE(llvm::any_of(stages, [](const Stage &stage) { return stage.tile && stage.tile->streamsTerms; }));
}

TEST(CpuStreams, LookingAheadForRowsStaysInsideTheIndices) {
  for (StringRef tiles : {"avx2", "avx512"})
    stagesOfAgreeingRun(Job::forward(R"(
graph(%w : Float(14000, 40), %x_of14000 : Long(301), %x : Float(301, 40)):
  %zero : int = prim::Constant[value=0]()
  %rows = aten::index_select(%w, %zero, %x_of14000)
  %sums = aten::index_add(%w, %zero, %x_of14000, %x)
  return (%rows, %sums))"),
                        tiles);
}

// Of these rows, only every fourth starts on a cache line.
TEST(CpuStreams, AResultThatNoCacheHoldsGoesPastThem) {
  std::vector<Stage> stages = stagesOfAgreeingRun(Job::forward(R"(
graph(%x : Float(2100, 1), %x.row : Float(4100)):
  %y = aten::mul(%x, %x.row)
  return (%y))"),
                                                  "avx512");
  ASSERT_EQ(stages.size(), 1);
  EXPECT_TRUE(stages[0].slots[stages[0].stores[0].slot].bypassesCache);
}

// Neither side fills its last patch.
TEST(CpuStreams, SoDoesATransposedOne) {
  std::vector<Stage> stages = stagesOfAgreeingRun(Job::forward(R"(
graph(%x : Float(2099, 4100)):
  %turned = aten::t(%x)
  %y = aten::contiguous(%turned)
  return (%y))"),
                                                  "avx512");
  ASSERT_EQ(stages.size(), 1);
  EXPECT_GE(stages[0].transposed, 0);
  EXPECT_TRUE(stages[0].slots[stages[0].stores[0].slot].bypassesCache);
}

} // namespace
} // namespace gradus::test
