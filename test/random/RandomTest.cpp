// docs/random-programs.md says how to run more of these, and what to do with a failure.
#include "ir/Parser.h"
#include "ir/Printer.h"
#include "passes/Shrink.h"
#include "test/random/Recipes.h"
#include "test/random/Trial.h"
#include "train/files/AtomicFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"

#include <gtest/gtest.h>

namespace gradus::test {
namespace {

using Verdict = Trial::Verdict;

std::optional<std::string> variable(StringRef name) { return llvm::sys::Process::GetEnv(name); }

/// Writes the graph to a file, and then each smaller one that fails alike.
std::string saveShrunk(const Trial &trial, uint64_t seed, const std::string &text, const Verdict &verdict) {
  std::string path = gradus::format("{0}random-{1}-{2}.ir", testing::TempDir(),
                                    trial.subject == Trial::Subject::Cpu ? "cpu" : "passes", seed);
  auto save = [&](const std::string &graph, const Verdict &found) {
    throwIf(writeFileAtomically(path, [&](raw_ostream &out) {
      out << "# " << trial.describe() << ": " << StringRef(found.message).split('\n').first << '\n' << graph;
    }));
  };
  save(text, verdict);
  if (variable("GRADUS_RANDOM_SHRINK") == "0")
    return path;
  shrink(*throwIf(readGraph(path, text)), [&](const Graph &candidate) {
    std::string smaller;
    llvm::raw_string_ostream out(smaller);
    print(candidate, out);
    Verdict found = trial.judge(smaller);
    if (found.kind == verdict.kind)
      save(smaller, found);
    return found.kind == verdict.kind;
  });
  return path;
}

void runTrials(Trial::Subject subject, uint64_t usualCount) {
  uint64_t first = 0, last = usualCount - 1, refused = 0;
  if (std::optional<std::string> range = variable("GRADUS_RANDOM_SEEDS")) {
    auto [from, to] = StringRef(*range).split('-');
    ASSERT_TRUE(llvm::to_integer(from, first) && llvm::to_integer(to.empty() ? from : to, last))
        << "GRADUS_RANDOM_SEEDS must be N or FIRST-LAST";
  }
  std::optional<std::string> file = variable("GRADUS_RANDOM_GRAPH");
  for (uint64_t seed = first; seed <= last; ++seed) {
    Trial trial(subject, seed);
    std::string text = file ? throwIf(loadSource(*file)).text : generateProgram(seed, trial.program).text;
    Verdict verdict = trial.judge(text);
    if (variable("GRADUS_RANDOM_VERBOSE"))
      llvm::errs() << seed << ": " << trial.describe() << ": " << (verdict.kind ? verdict.message : "agrees") << '\n';
    refused += verdict.kind == Verdict::CannotRun;
    if (verdict.kind == Verdict::Differs || verdict.kind == Verdict::Crashes)
      ADD_FAILURE() << "seed " << seed << " (" << trial.describe() << "): " << verdict.message << "\nThe graph is in "
                    << saveShrunk(trial, seed, text, verdict);
  }
  // A loss that no weight reaches, for one, cannot be trained.
  EXPECT_LE(refused, (last - first + 1) / 8) << "too many programs could not run on the reference";
}

TEST(RandomPrograms, KeepTheirResultsThroughTextAndPasses) { runTrials(Trial::Subject::Passes, 300); }

TEST(RandomPrograms, AgreeOnTheCpu) { runTrials(Trial::Subject::Cpu, 100); }

TEST(RandomPrograms, UseEveryRecipe) {
  std::set<StringRef> used;
  for (uint64_t seed = 0; seed < 60; ++seed)
    used.merge(generateProgram(seed, {.statements = 12}).recipesUsed);
  for (const Recipe &recipe : llvm::concat<const Recipe>(tensorRecipes(), layerRecipes()))
    EXPECT_TRUE(used.contains(recipe.name)) << recipe.name.str();
  EXPECT_TRUE(used.contains("control flow"));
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

} // namespace
} // namespace gradus::test
