#include "test/random/Trial.h"

#include "interpreter/cpu/Machine.h"
#include "passes/Decompose.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Legalize.h"
#include "passes/kernels/Plan.h"
#include "passes/kernels/Winograd.h"
#include "test/ir/text/ThroughText.h"
#include "test/random/ScopedVariable.h"
#include "test/random/ThreadRanks.h"
#include "test/random/Writer.h"

namespace gradus::test {
namespace {

constexpr unsigned ThreadCounts[] = {1, 2, 5};

Target targetOf(StringRef tiles, unsigned threads) {
  // Asking the processor takes long in a virtual machine.
  static const llvm::StringMap<Target> Targets = [] {
    llvm::StringMap<Target> all;
    for (StringRef name : TileSets) {
      ScopedVariable variable("GRADUS_CPU_TILES", name);
      all[name] = throwIf(hostMachine(1)).target;
    }
    return all;
  }();
  Target target = Targets.at(tiles);
  target.threads = threads;
  return target;
}

/// Takes the job's graphs through the passes, and after each runs what they print as.
std::string findMismatchInPasses(Job job, Judge judge, const Target &target) {
  StateLayouts layouts;
  for (const auto &[name, tensor] : job.initialState)
    layouts.try_emplace(name);
  using Graphs = std::vector<std::unique_ptr<Graph>>;
  auto copies = [original = job.graphs] {
    Graphs graphs;
    for (const std::shared_ptr<const Graph> &graph : original)
      graphs.push_back(graph->clone());
    return graphs;
  };
  StringRef current;
  auto check = [&](StringRef name, const Graphs &graphs, function_ref<Error(Graph &)> pass) {
    current = name;
    for (auto [graph, reread] : llvm::zip(graphs, job.graphs)) {
      throwIf(pass(*graph));
      std::unique_ptr<Graph> parsed = throughText(*graph);
      throwIf(specialize(*parsed, {.useDeclaredTypes = true}));
      reread = std::move(parsed);
    }
    if (std::string mismatch = judge.findMismatch(Session(job, createLiteralBackend(false)).play()); !mismatch.empty())
      throw Diagnostic({}, mismatch);
  };
  Error failure = guarded([&] {
    Job original = job;
    Graphs graphs = copies();
    check(job.plainGraphs.empty() ? "specialize" : "fuse-sgd", graphs, [](Graph &) { return Error::success(); });
    check("decompose", copies(), decompose);
    if (allowForWinograd(judge, original, target))
      check("winograd", copies(), [&](Graph &graph) { return useWinograd(graph, target); });
    check("simplify", graphs, [&](Graph &graph) { return decomposeFor(graph, target); });
    check("layout", graphs, [&](Graph &graph) { return chooseLayouts(graph, target, layouts); });
    check("fuse", graphs, [&](Graph &graph) { return fuse(graph, layouts); });
    check("plan-memory", graphs, [&](Graph &graph) { return planMemory(graph, target, layouts); });
  });
  return failure ? "after " + current.str() + ": " + llvm::toString(std::move(failure)) : "";
}

std::string findMismatchOnCpu(const Job &job, Judge &direct, StringRef tiles, PathSet &paths) {
  Judge lenient = direct;
  Judge &judge = allowForWinograd(lenient, job, targetOf(tiles, 1)) ? lenient : direct;
  Observations bits;
  for (unsigned threads : ThreadCounts) {
    // The matrix unit and the tiles that take its left-over rows round differently.
    if (targetOf(tiles, threads).hasMatrixUnit)
      bits.clear();
    std::unique_ptr<Backend> backend = cpuBackend(tiles, threads, [&](const Plan &plan) { paths |= pathsOf(plan); });
    if (std::string mismatch = findMismatch(job, judge, std::move(backend), bits); !mismatch.empty())
      return gradus::format("on {0} with --threads={1}: {2}", tiles, threads, mismatch);
  }
  return "";
}

std::string findMismatchOnRanks(const Job &job, Judge judge, const Trial &trial) {
  ScopedVariable variable("GRADUS_CPU_TILES", trial.tiles);
  if (trial.ranksUseCpu)
    allowForWinograd(judge, job, targetOf(trial.tiles, 1));
  return findMismatch(
      job, judge, createThreadRanks(trial.ranks, [&](Communicator &rank) {
        // Ranks need not have equally many threads.
        unsigned threads = rank.rank() ? 1 : trial.threads;
        return throwIf(createBackend(trial.ranksUseCpu ? "cpu" : "reference", {.threads = threads, .ranks = &rank}));
      }));
}

SmallVector<StringRef> tileSetsOf(const Trial &trial) {
  SmallVector<StringRef> chosen{trial.tiles};
  auto widthOf = [](StringRef tiles) { return targetOf(tiles, 1).vectorBytes; };
  for (StringRef tiles : TileSets)
    if (trial.takesEveryWidth && !llvm::is_contained(llvm::map_range(chosen, widthOf), widthOf(tiles)))
      chosen.push_back(tiles);
  return chosen;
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
  threads = ThreadCounts[dice.below(std::size(ThreadCounts))];
  if (subject == Subject::Ranks) {
    ranks = dice.between(2, 4);
    ranksUseCpu = dice.oneIn(4);
  }
  program.hasLoss = work != Work::Forward;
  program.statements = dice.between(2, program.hasLoss ? 7 : 12);
  program.maxElements = subject != Subject::Cpu ? dice.oneIn(25) ? 20000 : dice.oneOf({12, 30, 30, 100, 200, 200, 1000})
                                                : dice.oneOf({40, 600, 8000, 8000, 30000, 30000, 120000, 120000});
  bool canBeSparse =
      step.optimizer.weightDecay == 0 && step.optimizer.momentum == 0 &&
      (step.optimizer.kind == OptimizerOptions::Kind::Sgd || step.optimizer.kind == OptimizerOptions::Kind::Adagrad);
  if (work == Work::Training && canBeSparse && dice.oneIn(2))
    program.favourite = "look-ups";
  else if (program.maxElements >= 20000 && dice.oneIn(3))
    program.favourite =
        dice.oneOf({"residual block", "residual block", "separable block", "stem", "self-attention", "column sums"});
  if (program.maxElements > 100000 && program.hasLoss)
    program.statements = std::min(program.statements, 3);
  if (step.precision.precision == DType::Float && dice.oneIn(4))
    program.usualType = dice.oneOf({DType::Double, DType::Double, DType::BFloat16, DType::Half});
}

std::string Trial::describe() const {
  constexpr StringRef Works[] = {"forward", "gradient", "training"}, Optimizers[] = {"sgd", "adam", "adamw", "adagrad"};
  return gradus::format("{0}{1}, precision {2}, {3} tiles", Works[static_cast<int>(work)],
                        work == Work::Training ? " by " + Optimizers[static_cast<int>(step.optimizer.kind)].str() : "",
                        step.precision.precision, tiles);
}

Verdict Trial::judge(const std::string &text) const {
  Job job;
  std::optional<Judge> judge;
  Error failure = guarded([&] {
    job = work == Work::Forward    ? Job::forward(text, step.precision)
          : work == Work::Gradient ? Job::gradient(text, step.precision)
                                   : Job::training(text, step);
    judge = judgeOf(job);
  });
  if (failure)
    return {Verdict::CannotRun, llvm::toString(std::move(failure))};

  std::string mismatch;
  PathSet paths;
  failure = guarded([&] {
    throughText(*throwIf(readGraph("random.ir", text)));
    if (subject == Subject::Cpu) {
      for (StringRef set : tileSetsOf(*this))
        mismatch = mismatch.empty() ? findMismatchOnCpu(job, *judge, set, paths) : mismatch;
      return;
    }
    if (subject == Subject::Ranks) {
      mismatch = findMismatchOnRanks(job, *judge, *this);
      return;
    }
    mismatch = findMismatchInPasses(job, *judge, targetOf(tiles, threads));
    if (work == Work::Gradient)
      if (std::string changed = judgeOf(Job::forward(text, step.precision)).findMismatch(judge->expected());
          !changed.empty())
        mismatch = "after autodiff: " + changed;
  });
  mismatch += llvm::toString(std::move(failure));
  return {mismatch.empty() ? Verdict::Agrees : Verdict::Differs, mismatch, paths};
}

} // namespace gradus::test
