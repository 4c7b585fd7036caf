// Graphs that reach rare paths of the CPU backend, most of them shrunk from a fault. `Writer` explains the inputs'
// names.
#include "passes/kernels/Plan.h"
#include "test/interpreter/cpu/ImageGradient.h"
#include "test/random/Job.h"

#include <gtest/gtest.h>

namespace gradus::test {
namespace {

void expectAgreement(const Job &job, std::initializer_list<unsigned> threadCounts = {2}) {
  Judge judge = judgeOf(job);
  for (StringRef tiles : TileSets)
    for (unsigned threads : threadCounts)
      EXPECT_EQ(findMismatch(job, judge, cpuBackend(tiles, threads)), "") << tiles.str() << ", threads: " << threads;
}

TEST(CpuRegression, PacksByTransposingAlongATermThatIsCutIntoBlocks) {
  expectAgreement(Job::forward(R"(
graph(%x : Float(30, 48, 70), %y : Float(64, 70, 48)):
  %formula : str = prim::Constant[value="mab,nba->mn"]()
  %both : Tensor[] = prim::ListConstruct(%x, %y)
  %z = aten::einsum(%formula, %both)
  return (%z))"));
}

TEST(CpuRegression, SortsLongRowsOfAnySignWithTiesAndNaNs) {
  expectAgreement(Job::forward(R"(
graph(%x : Float(3, 700), %n : Long(2, 300)):
  %one : int = prim::Constant[value=1]()
  %far : int = prim::Constant[value=1000000000000000007]()
  %yes : bool = prim::Constant[value=1]()
  %no : bool = prim::Constant[value=0]()
  %whole = aten::round(%x)
  %roots = aten::sqrt(%whole)
  %wide = aten::mul(%n, %far)
  %a = aten::argsort(%x, %one, %no)
  %b = aten::argsort(%roots, %one, %yes)
  %c = aten::argsort(%wide, %one, %no)
  %d = aten::argsort(%n, %one, %yes)
  return (%a, %b, %c, %d))"));
}

TEST(CpuRegression, MaskedLoadsFromScratchStayInsideIt) {
  expectAgreement(Job::forward(R"(
graph(%x : Float(20000, 75)):
  %one : int = prim::Constant[value=1]()
  %zero : int = prim::Constant[value=0]()
  %six : int = prim::Constant[value=6]()
  %end : int = prim::Constant[value=75]()
  %ends : int[] = prim::Constant[value=[2, 2]]()
  %sums = aten::cumsum(%x, %one)
  %some = aten::slice(%sums, %one, %zero, %end, %six)
  %wide = aten::constant_pad_nd(%some, %ends, %zero)
  %y = aten::tanh(%wide)
  return (%y))"));
}

TEST(CpuRegression, AShiftThroughAFlatViewReadsTheRowBefore) {
  expectAgreement(Job::forward(R"(
graph(%x : Float(2000, 40)):
  %one : int = prim::Constant[value=1]()
  %shift : int[] = prim::Constant[value=[1, -1]]()
  %sums = aten::cumsum(%x, %one)
  %flat = aten::flatten(%sums)
  %moved = aten::constant_pad_nd(%flat, %shift, %one)
  %rows = aten::view_as(%moved, %x)
  %y = aten::cumsum(%rows, %one)
  return (%y))"));
}

TEST(CpuRegression, PaddingAlongTheLeadingLoopIsNoShareOfRows) {
  expectAgreement(Job::forward(R"(
graph(%x : Float(2, 20000)):
  %one : int = prim::Constant[value=1]()
  %ends : int[] = prim::Constant[value=[0, 20000]]()
  %sums = aten::cumsum(%x, %one)
  %long = aten::constant_pad_nd(%sums, %ends, %one)
  %axes : int[] = prim::Constant[value=[0]]()
  %y = aten::amax(%long, %axes)
  return (%y))"));
}

TEST(CpuRegression, AProductReadsWindowsOfTheState) {
  expectAgreement(Job::forward(R"(
graph(%x : Float(3, 40, 4), %w : Float(64, 42)):
  %one : int = prim::Constant[value=1]()
  %three : int = prim::Constant[value=3]()
  %formula : str = prim::Constant[value="kam,nak->mn"]()
  %windows = aten::unfold(%w, %one, %three, %one)
  %both : Tensor[] = prim::ListConstruct(%x, %windows)
  %y = aten::einsum(%formula, %both)
  return (%y))"));
}

TEST(CpuRegression, PaddingThatFillsAWholeRegisterIsNotLoaded) {
  expectAgreement(Job::forward(R"(
graph(%w : Float(40, 14), %x : Double(36, 12)):
  %margins : int[] = prim::Constant[value=[0, 2, 2, 2]]()
  %padded = aten::constant_pad_nd(%x, %margins)
  %weighted = aten::mul(%padded, %w)
  %y = aten::sum(%weighted)
  return (%y))"));
}

TEST(CpuRegression, NeighbouringWindowsShareLoadsAndTheirGradientSweeps) {
  expectAgreement(imageGradient("%w.image : Float(2, 22, 21, 40), %w.taps : Float(40, 1, 3, 3)",
                                "aten::conv2d(%image, %w.taps, %none, %one, %one, %one, %channels)"));
}

TEST(CpuRegression, OverlappingPoolsTakeTheirGradientByPhases) {
  expectAgreement(imageGradient("%w.image : Float(2, 12, 16, 40)", "aten::max_pool2d(%image, %three, %two, %one)"));
}

TEST(CpuRegression, FewFiltersUnrollWithTheirTaps) {
  expectAgreement(
      imageGradient("%w.image : Float(2, 20, 32, 1), %w.taps : Float(6, 1, 5, 5)", "aten::conv2d(%image, %w.taps)"));
}

TEST(CpuRegression, FewChannelsTakeTheirGradientsPhasesAsChannels) {
  expectAgreement(imageGradient("%w.image : Float(2, 13, 16, 3), %w.taps : Float(10, 3, 7, 4)",
                                "aten::conv2d(%image, %w.taps, %none, %two, %three)"));
}

TEST(CpuRegression, APaddedTailOfOneLaneReadsNothingPastTheEnd) {
  expectAgreement(Job::forward(R"(
graph(%x : Float(1, 3, 3, 768)):
  %one : int[] = prim::Constant[value=[1, 1]]()
  %two : int[] = prim::Constant[value=[2, 2]]()
  %y = aten::max_pool2d(%x, %two, %two, %one)
  return (%y))"),
                  {1});
}

} // namespace
} // namespace gradus::test
