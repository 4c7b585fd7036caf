// docs/random-programs.md says how to run this, and what to do with a failure.
#include "passes/Shrink.h"
#include "test/ir/text/ThroughText.h"
#include "test/random/Apart.h"
#include "tools/common/Tool.h"
#include "train/files/AtomicFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace gradus::test {
namespace {

namespace cl = llvm::cl;

class Runner {
public:
  Error run() {
    auto [from, to] = StringRef(seeds).split('-');
    uint64_t first = 0, last = 0;
    if (!llvm::to_integer(from, first) || !llvm::to_integer(to.empty() ? from : to, last) || last < first)
      return error("the seeds must be N or FIRST-LAST, but are '{0}'", seeds.getValue());
    if (command == "print") {
      for (uint64_t seed = first; seed <= last; ++seed)
        llvm::outs() << "# -----\n# seed " << seed << '\n' << textOf(seed);
      return Error::success();
    }
    if (command != "passes" && command != "cpu" && command != "ranks")
      return error("the command must be passes, cpu, ranks or print, but is '{0}'", command.getValue());
    // Starting a process costs about as much as a program.
    constexpr uint64_t SeedsPerProcess = 100;
    for (uint64_t seed = first; seed <= last;)
      for (const Verdict &verdict : judgeApart(std::min(SeedsPerProcess, last - seed + 1), [&](size_t number) {
             return trialOf(seed + number).judge(textOf(seed + number));
           }))
        record(seed++, verdict);
    return summarise(last - first + 1);
  }

private:
  Trial trialOf(uint64_t seed) const {
    using enum Trial::Subject;
    Trial trial(command == "cpu" ? Cpu : command == "ranks" ? Ranks : Passes, seed);
    trial.takesEveryWidth = everyWidth;
    return trial;
  }

  std::string textOf(uint64_t seed) const {
    return !graphPath.empty() ? throwIf(loadSource(graphPath)).text : generateProgram(seed, trialOf(seed).program).text;
  }

  void record(uint64_t seed, const Verdict &verdict) {
    ++counts[verdict.kind];
    for (size_t path = 0; path < allPaths().size(); ++path)
      programsByPath[path] += verdict.paths[path];
    if (verbose || verdict.isFailure())
      llvm::outs() << gradus::format("seed {0} ({1}): {2}\n", seed, trialOf(seed).describe(),
                                     verdict.kind == Verdict::Agrees ? "agrees" : verdict.message);
    if (verdict.isFailure())
      saveShrunk(seed, verdict);
  }

  /// Writes the graph to a file, and then each smaller one that fails alike.
  void saveShrunk(uint64_t seed, const Verdict &verdict) const {
    llvm::SmallString<128> path;
    llvm::sys::path::system_temp_directory(true, path);
    llvm::sys::path::append(path, gradus::format("random-{0}-{1}.ir", command.getValue(), seed));
    Trial trial = trialOf(seed);
    auto save = [&](const std::string &text, const Verdict &found) {
      throwIf(writeFileAtomically(path, [&](raw_ostream &out) {
        out << "# " << trial.describe() << ": " << StringRef(found.message).split('\n').first << '\n' << text;
      }));
    };
    std::string text = textOf(seed);
    save(text, verdict);
    llvm::outs() << "  its graph is in " << path << '\n';
    if (!shrinks)
      return;
    shrink(*throwIf(readGraph(path.c_str(), text)), [&](const Graph &candidate) {
      std::string smaller = test::textOf(candidate);
      Verdict found = judgeApart(1, [&](size_t) { return trial.judge(smaller); })[0];
      if (found.kind == verdict.kind)
        save(smaller, found);
      return found.kind == verdict.kind;
    });
  }

  Error summarise(uint64_t total) const {
    // The rarest path is taken by about one program in a hundred.
    constexpr uint64_t SeedsForEveryPath = 1000;
    bool expectsEveryPath = command == "cpu" && total >= SeedsForEveryPath && graphPath.empty();
    if (command == "cpu" && (verbose || expectsEveryPath))
      for (auto [path, count] : llvm::zip(allPaths(), programsByPath))
        llvm::outs() << gradus::format("{0,7} {1}\n", count, path.name);
    llvm::outs() << gradus::format("{0} programs agree, {1} differ, {2} crash, {3} cannot run on the reference\n",
                                   counts[Verdict::Agrees], counts[Verdict::Differs], counts[Verdict::Crashes],
                                   counts[Verdict::CannotRun]);
    if (counts[Verdict::Differs] + counts[Verdict::Crashes] > 0)
      return error("some programs fail");
    // A loss that no weight reaches, for one, cannot be trained.
    if (counts[Verdict::CannotRun] > total / 20)
      return error("too many programs cannot run on the reference; --verbose says why");
    if (expectsEveryPath && llvm::is_contained(programsByPath, 0))
      return error("no program takes one of the paths");
    return Error::success();
  }

  cl::opt<std::string> command{cl::Positional, cl::Required, cl::desc("passes|cpu|ranks|print"),
                               cl::cat(toolOptions())};
  cl::opt<std::string> seeds{cl::Positional, cl::Required, cl::desc("FIRST[-LAST]"), cl::cat(toolOptions())};
  cl::opt<std::string> graphPath{"graph", cl::value_desc("FILE"), cl::desc("Run this graph in place of the seed's own"),
                                 cl::cat(toolOptions())};
  cl::opt<bool> everyWidth{"every-width", cl::desc("Compile each program for all three vector widths"),
                           cl::cat(toolOptions())};
  cl::opt<bool> shrinks{"shrink", cl::desc("Shrink a failing graph (default: true)"), cl::init(true),
                        cl::cat(toolOptions())};
  cl::opt<bool> verbose{"verbose", cl::desc("Print each seed's settings and outcome"), cl::cat(toolOptions())};

  std::array<uint64_t, 4> counts{};
  std::vector<uint64_t> programsByPath = std::vector<uint64_t>(allPaths().size());
};

} // namespace
} // namespace gradus::test

int main(int argc, char **argv) {
  gradus::test::Runner runner;
  return gradus::runTool(argc, argv, "Checks the compiler on random programs.\n", {},
                         [&](const gradus::CommandLine &) { gradus::throwIf(runner.run()); });
}
