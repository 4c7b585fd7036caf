#include "test/random/Trial.h"

#include "passes/Decompose.h"
#include "passes/Simplify.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Plan.h"
#include "test/ir/text/ThroughText.h"
#include "test/random/Writer.h"

#include "llvm/Support/FileSystem.h"

#include <cstring>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gradus::test {
namespace {

using Verdict = Trial::Verdict;

/// Takes the job's graphs through the passes, and after each runs what they print as.
std::string findMismatchInPasses(const Job &job, Judge &judge, const Target &target) {
  StateLayouts layouts;
  for (const auto &[name, tensor] : job.initialState)
    layouts.try_emplace(name);
  const std::pair<StringRef, std::function<Error(Graph &)>> passes[] = {
      {"specialize", [](Graph &) { return Error::success(); }},
      {"decompose", decompose},
      {"simplify", simplify},
      {"layout", [&](Graph &graph) { return chooseLayouts(graph, target, layouts); }},
      {"fuse", [&](Graph &graph) { return fuse(graph, layouts); }},
      {"plan-memory", [&](Graph &graph) { return planMemory(graph, target, layouts); }},
  };
  std::vector<std::unique_ptr<Graph>> graphs;
  for (const std::shared_ptr<const Graph> &graph : job.graphs)
    graphs.push_back(graph->clone());
  for (const auto &pass : passes) {
    Job reread = job;
    std::string mismatch;
    Error failure = guarded([&] {
      for (auto [graph, copy] : llvm::zip(graphs, reread.graphs)) {
        throwIf(pass.second(*graph));
        std::unique_ptr<Graph> parsed = throughText(*graph);
        throwIf(specialize(*parsed, {.useDeclaredTypes = true}));
        copy = std::move(parsed);
      }
      mismatch = judge.findMismatch(Session(reread, createLiteralBackend(false)).play());
    });
    if (mismatch += llvm::toString(std::move(failure)); !mismatch.empty())
      return "after " + pass.first.str() + ": " + mismatch;
  }
  return "";
}

Verdict judgeHere(const Trial &trial, const std::string &text) {
  Job job;
  std::optional<Judge> judge;
  Error failure = guarded([&] {
    job = trial.work == Trial::Work::Forward    ? Job::forward(text, trial.step.precision)
          : trial.work == Trial::Work::Gradient ? Job::gradient(text, trial.step.precision)
                                                : Job::training(text, trial.step);
    judge = judgeOf(job);
  });
  if (failure)
    return {Verdict::CannotRun, llvm::toString(std::move(failure))};
  std::string mismatch = llvm::toString(guarded([&] { throughText(*throwIf(readGraph("random.ir", text))); }));
  if (mismatch.empty() && trial.subject == Trial::Subject::Cpu)
    mismatch = findMismatch(job, *judge, cpuBackend(trial.tiles, trial.threads));
  else if (mismatch.empty())
    mismatch = findMismatchInPasses(job, *judge, {.hasBFloat16Dot = trial.threads == 2, .threads = trial.threads});
  return {mismatch.empty() ? Verdict::Agrees : Verdict::Differs, mismatch};
}

StepOptions chooseStep(Writer &dice) {
  using Kind = OptimizerOptions::Kind;
  StepOptions step;
  OptimizerOptions &optimizer = step.optimizer;
  optimizer.kind = dice.oneOf({Kind::Sgd, Kind::Sgd, Kind::Adam, Kind::AdamW, Kind::Adagrad});
  optimizer.learningRate = optimizer.kind == Kind::Sgd ? 0.05 : 0.01;
  optimizer.weightDecay = dice.oneOf({0.0, 0.0, 0.1});
  optimizer.momentum = optimizer.kind == Kind::Sgd && dice.oneIn(2) ? 0.9 : 0;
  optimizer.nesterov = optimizer.momentum != 0 && dice.oneIn(3);
  if (dice.oneIn(5))
    optimizer.maxGradientNorm = 0.1;
  step.microBatches = dice.oneIn(8) ? 2 : 1;
  step.precision.precision = dice.oneOf({DType::Float, DType::Float, DType::Float, DType::BFloat16});
  if (dice.oneIn(10))
    step.precision.precision = DType::Half;
  if (dice.oneIn(4))
    step.precision.level = MixedPrecisionOptions::Level::O2;
  if (step.precision.precision == DType::Half)
    step.lossScale = {.kind = LossScaleOptions::Kind::Dynamic, .growthInterval = 2};
  return step;
}

} // namespace

Trial::Trial(Subject subject, uint64_t seed) : subject(subject) {
  Writer dice(~seed, 0);
  work = dice.oneOf({Work::Forward, Work::Gradient, Work::Training});
  step = chooseStep(dice);
  tiles = TileSets[dice.below(std::size(TileSets))];
  if (step.precision.precision == DType::BFloat16 && dice.oneIn(2))
    tiles = dice.oneOf({"avx512-bf16", "amx"});
  threads = dice.oneOf({1, 2, 2, 5, 5});
  program.hasLoss = work != Work::Forward;
  program.statements = dice.between(2, program.hasLoss ? 7 : 12);
  program.maxElements = subject == Subject::Passes ? dice.oneOf({30, 30, 200, 200, 200, 1000, 1000, 20000})
                                                   : dice.oneOf({40, 600, 8000, 8000, 30000, 30000, 120000, 120000});
  if (program.maxElements > 100000 && program.hasLoss)
    program.statements = std::min(program.statements, 3);
  if (step.precision.precision == DType::Float && dice.oneIn(4))
    program.usualType = dice.oneOf({DType::Double, DType::Double, DType::BFloat16, DType::Half});
}

std::string Trial::describe() const {
  constexpr StringRef Works[] = {"forward", "gradient", "training"}, Optimizers[] = {"sgd", "adam", "adamw", "adagrad"};
  return gradus::format("{0}{1}, precision {2}, {3} tiles, {4} threads", Works[static_cast<int>(work)],
                        work == Work::Training ? " by " + Optimizers[static_cast<int>(step.optimizer.kind)].str() : "",
                        step.precision.precision, tiles, threads);
}

Verdict Trial::judge(const std::string &text) const {
  constexpr unsigned MaxSeconds = 300;
  int ends[2];
  pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0)
    return {Verdict::Crashes, "cannot start a process"};
  if (child == 0) {
    rlimit noCore{};
    setrlimit(RLIMIT_CORE, &noCore);
    alarm(MaxSeconds);
    Verdict verdict = judgeHere(*this, text);
    llvm::raw_fd_ostream(ends[1], true) << static_cast<char>(verdict.kind) << verdict.message;
    _exit(0);
  }
  close(ends[1]);
  SmallVector<char> reply;
  llvm::consumeError(llvm::sys::fs::readNativeFileToEOF(ends[0], reply));
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (status != 0 || reply.empty())
    return {Verdict::Crashes, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process ended early"};
  return {static_cast<Verdict::Kind>(reply[0]), {reply.begin() + 1, reply.end()}};
}

} // namespace gradus::test
