// Graphs that reach rare paths of the CPU backend, most of them shrunk from a fault. `Writer` explains the inputs'
// names.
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

} // namespace
} // namespace gradus::test
