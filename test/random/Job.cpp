#include "test/random/Job.h"

#include "interpreter/cpu/CpuBackend.h"
#include "interpreter/cpu/Region.h"
#include "ir/Parser.h"
#include "passes/Autodiff.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/Winograd.h"
#include "passes/step/Step.h"
#include "passes/step/StepState.h"
#include "test/random/ScopedVariable.h"
#include "upgraders/Upgrade.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <random>

namespace gradus::test {
namespace {

bool isWeight(StringRef name) { return name.starts_with("w"); }
bool isFeed(StringRef name) { return !isWeight(name) && !name.starts_with("buffer"); }

/// 0 for an input that holds no indices.
int64_t indexLimit(StringRef name) {
  int64_t limit = 0;
  return llvm::to_integer(name.rsplit("_of").second, limit) ? limit : 0;
}

/// A scalar may be a loop's count.
bool takesBadIndex(const Value *input) {
  return indexLimit(input->name) && input->type.rank() > 0 && product(input->type.sizes()) > 0;
}

Bindings bindingsOf(const Graph &graph) {
  Bindings bindings{.training = true};
  for (const Value *input : graph.body().inputs())
    bindings.tensors[input->name] = input->type.plain();
  return bindings;
}

/// The feeds that have as many rows as the first lose some. Nothing if there are too few, or an index counts them.
std::optional<Bindings> shortBatchOf(const Graph &graph) {
  Bindings bindings = bindingsOf(graph);
  int64_t rows = 0;
  for (const Value *input : graph.body().inputs()) {
    Ints sizes(input->type.sizes());
    if (!isFeed(input->name) || sizes.empty() || (rows && sizes[0] != rows))
      continue;
    rows = sizes[0];
    sizes[0] -= (rows + 1) / 3;
    bindings.tensors[input->name] = Type::tensor(input->type.dtype(), sizes);
  }
  bool indexesRows =
      llvm::any_of(graph.body().inputs(), [&](const Value *input) { return indexLimit(input->name) == rows; });
  return rows < 2 || indexesRows ? std::nullopt : std::optional(bindings);
}

std::unique_ptr<Graph> readCurrent(const std::string &text) {
  std::unique_ptr<Graph> graph = throwIf(readGraph("random.ir", text));
  throwIf(upgrade(*graph));
  return graph;
}

Job jobOf(std::vector<std::unique_ptr<Graph>> graphs) {
  Job job;
  for (std::unique_ptr<Graph> &graph : graphs) {
    auto keep = [&](const Value &input) { job.initialState[input.name] = randomInput(input.name, input.type); };
    for (const Value *input : graph->body().inputs())
      if (!isFeed(input->name))
        keep(*input);
    for (const Node &node : graph->body().nodes())
      if (node.primitive() == Primitive::Write)
        keep(*node.input(0));
    for (const StateTensor &added : throwIf(declaredState(*graph)))
      job.initialState[added.name] =
          added.initialValue([&](StringRef name) { return job.initialState.at(name.str()); });
    job.graphs.push_back(std::move(graph));
  }
  return job;
}

Job jobOf(std::unique_ptr<Graph> graph) {
  std::vector<std::unique_ptr<Graph>> graphs;
  graphs.push_back(std::move(graph));
  return jobOf(std::move(graphs));
}

} // namespace

Tensor randomInput(StringRef name, const Type &type, uint64_t salt) {
  Tensor tensor(type.dtype(), type.sizes());
  std::mt19937_64 random(llvm::xxh3_64bits(name) + salt);
  int64_t count = tensor.numel(), limit = indexLimit(name);
  // As layers start, so that a product's result is about as large as its other operand.
  double scale = isWeight(name) && type.rank() > 1 && count ? 2 / std::sqrt(count / type.sizes()[0]) : 1.5;
  for (int64_t position = 0; position < count; ++position) {
    uint64_t bits = random() >> 11;
    if (isFloating(type.dtype()))
      tensor.set(position, scale * (bits * 0x1p-52 - 1));
    else
      tensor.set(position, limit ? bits % limit : type.dtype() == DType::Bool ? bits % 2 : bits % 19 - 9);
  }
  return tensor;
}

Job Job::forward(const std::string &text, const MixedPrecisionOptions &precision) {
  std::unique_ptr<Graph> graph = readCurrent(text);
  throwIf(mixedPrecision(*graph, bindingsOf(*graph), precision));
  return jobOf(std::move(graph));
}

Job Job::gradient(const std::string &text, const MixedPrecisionOptions &precision) {
  std::unique_ptr<Graph> graph = readCurrent(text);
  throwIf(mixedPrecision(*graph, bindingsOf(*graph), precision));
  std::vector<std::string> parameters;
  for (const Value *input : graph->body().inputs())
    if (isFloating(input->type.dtype()) && (isWeight(input->name) || llvm::xxh3_64bits(input->name) % 2))
      parameters.push_back(input->name);
  throwIf(autodiff(*graph, parameters));
  for (const Node &node : graph->body().nodes())
    if (node.kind() == GradientMarker)
      graph->body().terminator().addInput(node.input(1));
  return jobOf(std::move(graph));
}

Job Job::training(const std::string &text, StepOptions options) {
  std::unique_ptr<Graph> graph = readCurrent(text);
  for (const Value *input : graph->body().inputs())
    if (isWeight(input->name))
      options.parameters.push_back(input->name);
  StepVariant full{bindingsOf(*graph)};
  auto stepsFor = [&](ArrayRef<StepVariant> variants) {
    std::vector<std::shared_ptr<const Graph>> plain;
    Job job = jobOf(
        throwIf(buildSteps(*graph, variants, options, [&](const Graph &step) { plain.push_back(step.clone()); })));
    job.plainGraphs = std::move(plain);
    job.turns = {0, variants.size() > 1, 0};
    return job;
  };
  Job job;
  std::optional<Bindings> shortBatch = shortBatchOf(*graph);
  if (!shortBatch || llvm::errorToBool(guarded([&] { job = stepsFor({full, {*shortBatch}}); })))
    job = stepsFor(full);
  return job;
}

Session::Session(const Job &job, std::unique_ptr<Backend> owned)
    : job(job), backend(std::move(owned)), state(backend->createState()) {
  for (const auto &[name, tensor] : job.initialState)
    state->set(name, tensor);
  for (const std::shared_ptr<const Graph> &graph : job.graphs)
    programs.push_back(throwIf(backend->compile(graph->clone(), *state)));
}

void Session::resetState() {
  for (const auto &[name, tensor] : job.initialState)
    state->set(name, tensor);
}

Observations Session::readState() const {
  Observations seen;
  for (const auto &[name, tensor] : job.initialState)
    seen[name] = state->get(name);
  return seen;
}

Expected<ArrayRef<Tensor>> Session::run(int64_t turn, uint64_t salt, bool hasBadIndex) {
  std::vector<Tensor> feeds;
  for (const Value *input : llvm::reverse(job.graphs[turn]->body().inputs())) {
    if (state->contains(input->name))
      continue;
    bool isBad = takesBadIndex(input) && std::exchange(hasBadIndex, false);
    Tensor &feed = (*job.feeds)[gradus::format("{0} {1} {2} {3}", input->name, turn, salt, isBad)];
    if (!feed) {
      Tensor values = randomInput(input->name, input->type, salt);
      if (isBad)
        values.set(values.numel() * 2 / 3, int64_t{1} << 40);
      feed = guardedCopy(values);
    }
    feeds.insert(feeds.begin(), feed);
  }
  return programs[turn]->run(feeds);
}

Observations Session::play(uint64_t salt) {
  resetState();
  Observations seen;
  for (auto [count, turn] : llvm::enumerate(job.turns))
    for (auto [number, result] : llvm::enumerate(throwIf(run(turn, salt * job.turns.size() + count))))
      seen[gradus::format("result {0} of run {1}", number, count)] = result.clone();
  seen.merge(readState());
  return seen;
}

std::optional<Observations> Session::stateAfterBadIndex() {
  resetState();
  return llvm::errorToBool(run(0, 0, true).takeError()) ? std::optional(readState()) : std::nullopt;
}

static Algorithm algorithmOf(const Job &exact, const Job &job) {
  return {Session(exact, createLiteralBackend(false)).play(), [job, noisy = std::shared_ptr<Session>()]() mutable {
            if (!noisy)
              noisy = std::make_shared<Session>(job, createLiteralBackend(true));
            return noisy->play();
          }};
}

Judge judgeOf(const Job &job) {
  Job plain = job;
  if (!job.plainGraphs.empty())
    plain.graphs = job.plainGraphs;
  return Judge(algorithmOf(plain, plain));
}

bool allowForWinograd(Judge &judge, const Job &job, const Target &target) {
  Job rewritten = job, unrounded = job;
  bool isChanged = false;
  for (auto [graph, plain] : llvm::zip(rewritten.graphs, unrounded.graphs)) {
    std::unique_ptr<Graph> copy = graph->clone();
    throwIf(useWinograd(*copy, target));
    graph = copy->clone();
    // Setting a tiny result to 0 is one more rounding, so the exact run goes without it.
    copy->body().walk([&](Node &node) {
      if (isTransform(node)) {
        node.setAttribute("noise", Scalar(0.0));
        isChanged = true;
      }
    });
    plain = std::move(copy);
  }
  if (isChanged)
    judge.allowFor(algorithmOf(unrounded, rewritten));
  return isChanged;
}

std::unique_ptr<Backend> cpuBackend(StringRef tiles, unsigned threads, const std::function<void(Plan &)> &visit) {
  ScopedVariable variable("GRADUS_CPU_TILES", tiles);
  Machine machine = throwIf(hostMachine(threads));
  machine.target.cyclesPerThread = 1;
  if (threads == ThreadsWithTinyChunks)
    machine.target.chunkBytes = 1 << 10;
  return createCpuBackend(std::move(machine), {.threads = threads}, [visit](Plan plan) {
    if (visit)
      visit(plan);
    return makeGuardedRegion(std::move(plan));
  });
}

static void requireSameBits(const Observations &first, const Observations &second, StringRef circumstance) {
  for (const auto &[name, tensor] : first)
    if (tensor != second.at(name))
      throw Diagnostic({}, gradus::format("{0} has other bits {1}", name, circumstance));
}

static void requireBadIndexHandled(const Job &job, Session &session) {
  if (llvm::none_of(job.graphs[0]->body().inputs(), takesBadIndex))
    return;
  GuardBuffers guard(Edge::End);
  std::optional<Observations> after = session.stateAfterBadIndex();
  if (after != Session(job, createLiteralBackend(false)).stateAfterBadIndex())
    throw Diagnostic({},
                     after ? "a bad index changes the state, or is refused only here" : "a bad index is not refused");
}

std::string findMismatch(const Job &job, Judge &judge, std::unique_ptr<Backend> backend, Observations &bits) {
  std::string mismatch;
  Error failure = guarded([&] {
    Session session(job, std::move(backend));
    Observations first = session.play();
    mismatch = judge.findMismatch(first);
    if (!mismatch.empty())
      return;
    requireSameBits(std::exchange(bits, first), first, "at another count of threads");
    // Leaves other values in every buffer, which a kernel that reads too early then finds.
    llvm::consumeError(guarded([&] { session.play(1); }));
    requireBadIndexHandled(job, session);
    requireSameBits(first, session.play(), "in a second run");
    for (Edge edge : {Edge::End, Edge::Start}) {
      GuardBuffers guard(edge);
      requireSameBits(first, session.play(), "when the buffers lie apart and start as NaN");
    }
  });
  return mismatch + llvm::toString(std::move(failure));
}

std::string findMismatch(const Job &job, Judge &judge, std::unique_ptr<Backend> backend) {
  Observations bits;
  return findMismatch(job, judge, std::move(backend), bits);
}

} // namespace gradus::test
