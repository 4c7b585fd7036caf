#include "test/random/Job.h"

#include "ir/Parser.h"
#include "passes/Autodiff.h"
#include "passes/step/Step.h"
#include "passes/step/StepState.h"
#include "test/random/GuardPages.h"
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

Bindings bindingsOf(const Graph &graph) {
  Bindings bindings{.training = true};
  for (const Value *input : graph.body().inputs())
    bindings.tensors[input->name] = Type::tensor(input->type.dtype(), input->type.sizes());
  return bindings;
}

/// The feeds that have as many rows as the first lose some.
Bindings shortBatchOf(const Graph &graph) {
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
  return indexesRows ? bindingsOf(graph) : bindings;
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
  auto steps = buildSteps(*graph, {full, {shortBatchOf(*graph)}}, options);
  bool takesShortBatch = !llvm::errorToBool(steps.takeError());
  Job job = jobOf(takesShortBatch ? std::move(*steps) : throwIf(buildSteps(*graph, {full}, options)));
  job.turns = {0, takesShortBatch, 0};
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
    Tensor feed = randomInput(input->name, input->type, salt);
    // A scalar may be a loop's count.
    if (indexLimit(input->name) && feed.rank() > 0 && feed.numel() > 0 && std::exchange(hasBadIndex, false))
      feed.set(feed.numel() * 2 / 3, int64_t{1} << 40);
    feeds.insert(feeds.begin(), guardedCopy(feed));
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

Judge judgeOf(const Job &job) {
  auto noisy = std::make_shared<Session>(job, createLiteralBackend(true));
  return {Session(job, createLiteralBackend(false)).play(), [noisy] { return noisy->play(); }};
}

std::unique_ptr<Backend> cpuBackend(StringRef tiles, unsigned threads) {
  ScopedVariable variable("GRADUS_CPU_TILES", tiles);
  return throwIf(createBackend("cpu", {.threads = threads}));
}

std::string findMismatch(const Job &job, Judge &judge, std::unique_ptr<Backend> backend) {
  Observations first, second;
  std::optional<Observations> afterBadIndex;
  Error failure = guarded([&] {
    GuardedTensors guard;
    Session session(job, std::move(backend));
    first = session.play();
    // Leaves other values in every buffer, which a kernel that reads too early then finds.
    llvm::consumeError(guarded([&] { session.play(1); }));
    afterBadIndex = session.stateAfterBadIndex();
    second = session.play();
  });
  if (failure)
    return llvm::toString(std::move(failure));
  for (const auto &[name, tensor] : first)
    if (tensor != second.at(name))
      return name + " differs between two runs";
  if (afterBadIndex != Session(job, createLiteralBackend(false)).stateAfterBadIndex())
    return afterBadIndex ? "a bad index changes the state, or is refused only here" : "a bad index is not refused";
  return judge.findMismatch(first);
}

} // namespace gradus::test
