// The tests of the tester. `gradus-random` runs the programs.
#include "passes/kernels/Plan.h"
#include "test/random/Recipes.h"
#include "test/random/Trial.h"

#include <gtest/gtest.h>

namespace gradus::test {
namespace {

TEST(RandomPrograms, UseEveryRecipe) {
  std::set<StringRef> used;
  for (uint64_t seed = 0; seed < 60; ++seed)
    used.merge(generateProgram(seed, {.maxElements = 2000, .statements = 12}).recipesUsed);
  for (const Recipe &recipe : allRecipes())
    EXPECT_TRUE(used.contains(recipe.name)) << recipe.name.str();
  EXPECT_TRUE(used.contains("nested control flow"));
}

TEST(RandomPrograms, TheJudgeTellsRoundingFromAFault) {
  Job job = Job::forward(R"(
graph(%x : Float(9, 300), %w : Float(7, 300)):
  %y = aten::linear(%x, %w)
  %z = aten::tanh(%y)
  return (%z))");
  Judge judge = judgeOf(job);
  Observations seen = Session(job, cpuBackend("avx2", 1)).play();
  EXPECT_EQ(judge.findMismatch(seen), "");
  const Tensor &result = seen.at("result 0 of run 0");
  result.set(40, result.get(40).toDouble() + 1e-4);
  EXPECT_NE(judge.findMismatch(seen).find(" at 40,"), std::string::npos);
}

/// Runs a graph that has buffers in the arena and in each thread's scratch, under a plan that `spoil` has changed.
std::string mismatchAfter(const std::function<void(Plan &)> &spoil) {
  Job job = Job::forward(R"(
graph(%x : Float(64, 320)):
  %zero : int = prim::Constant[value=0]()
  %one : int = prim::Constant[value=1]()
  %down = aten::cumsum(%x, %zero)
  %across = aten::cumsum(%down, %one)
  %y = aten::cumsum(%across, %one)
  return (%y))");
  Judge judge = judgeOf(job);
  return findMismatch(job, judge, cpuBackend("avx2", 2, spoil));
}

/// Only the guards go by `heldBytes`, so nothing else can notice.
std::function<void(Plan &)> shortening(Buffer::Place place, int64_t bytes) {
  return [=](Plan &plan) {
    for (Buffer &buffer : plan.buffers)
      buffer.heldBytes -= buffer.place == place && buffer.heldBytes ? bytes : 0;
  };
}

TEST(GuardZones, CatchAWritePastABuffer) {
  EXPECT_EQ(mismatchAfter({}), "");
  for (Buffer::Place place : {Buffer::Arena, Buffer::Chunk}) {
    EXPECT_EQ(mismatchAfter(shortening(place, 4)), "error: a kernel writes beside a buffer");
    EXPECT_DEATH(mismatchAfter(shortening(place, 64)), "");
  }
}

TEST(GuardZones, ShowAReadOfWhatWasNeverWritten) {
  // The scan's result is all zeros, as a fresh arena is.
  Job job = Job::forward(R"(
graph(%x : Float(64, 320)):
  %zero : int = prim::Constant[value=0]()
  %none = aten::clamp(%x, %zero, %zero)
  %sums = aten::cumsum(%none, %zero)
  %y = aten::add(%x, %sums)
  return (%y))");
  Judge judge = judgeOf(job);
  auto dropScans = [](Plan &plan) {
    for (Group &group : plan.groups) {
      llvm::erase_if(group.launches, [&](int launch) { return plan.launches[launch].stage.kind == Stage::Scan; });
      group.strips = {{.count = group.launches.size(), .step = group.chunk}};
    }
  };
  EXPECT_NE(findMismatch(job, judge, cpuBackend("avx2", 1, dropScans)).find("start as NaN"), std::string::npos);
}

} // namespace
} // namespace gradus::test
