#include "interpreter/reference/ReferenceBackend.h"

#include "interpreter/reference/TaskPool.h"
#include "interpreter/reference/Walker.h"
#include "ir/Evaluate.h"
#include "passes/Decompose.h"
#include "passes/Simplify.h"

#include "llvm/ADT/StringMap.h"

#include <chrono>

namespace gradus {
namespace {

/// A write replaces a tensor and never changes one, so a program reads without holding the lock.
class ReferenceState : public State {
public:
  void set(StringRef name, Tensor tensor) override {
    std::lock_guard lock(mutex);
    tensors[name] = std::move(tensor);
  }
  Tensor get(StringRef name) const override { return share(name).clone(); }
  bool contains(StringRef name) const override { return static_cast<bool>(share(name)); }

  Tensor share(StringRef name) const {
    std::lock_guard lock(mutex);
    return tensors.lookup(name);
  }

private:
  mutable std::mutex mutex;
  llvm::StringMap<Tensor> tensors;
};

/// Times each node that computes.
class Profiler {
public:
  void beginRun() { runStart = Clock::now(); }
  std::vector<KernelProfile> kernels() const { return {profiles.rbegin(), profiles.rend()}; }

  Walker::Runner runnerFor(const Node &node) {
    if (node.primitive() >= Primitive::Write || node.primitive() == Primitive::Constant)
      return {};
    profiles.push_back({node.kind().str(), node.location, node.scope});
    return [this, &node, index = profiles.size() - 1, values = node.capturedValues()](auto captured, auto outputs) {
      SmallVector<Tensor, 3> operands;
      for (Value *input : node.inputs())
        operands.push_back(captured[llvm::find(values, input) - values.begin()]);
      Clock::time_point start = Clock::now();
      outputs[0] = evaluate(node, operands);
      KernelProfile &profile = profiles[index];
      profile.lastStart = Seconds(start - runStart).count();
      profile.lastSeconds = Seconds(Clock::now() - start).count();
      profile.seconds += profile.lastSeconds;
      ++profile.calls;
    };
  }

private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  /// The walker asks for the last node first.
  std::vector<KernelProfile> profiles;
  Clock::time_point runStart;
};

/// A tensor that does not share its elements with a feed, which the caller may change.
Tensor detached(Tensor tensor) { return tensor.isExclusive() ? tensor : tensor.clone(); }

class ReferenceProgram : public Program {
public:
  ReferenceProgram(std::unique_ptr<Graph> compiled, ReferenceState &state, TaskPool &tasks, bool isProfiled)
      : graph(std::move(compiled)), state(state), walker(*graph, walkerOptions(tasks, isProfiled)) {
    for (const Value *input : graph->body().inputs())
      isInState.push_back(state.contains(input->name));
    for (const Node &node : graph->body().nodes())
      if (node.primitive() == Primitive::Write && !state.contains(node.input(0)->name))
        throw Diagnostic(node.location,
                         gradus::format("the graph writes to %{0}, which is read-only", node.input(0)->name));
  }

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override {
    if (Error failure = guarded([&] { execute(feeds); }))
      return failure;
    return results;
  }

  std::vector<KernelProfile> profile() const override { return profiler.kernels(); }

private:
  Walker::Options walkerOptions(TaskPool &tasks, bool isProfiled) {
    if (isProfiled)
      return {.runnerFor = [this](const Node &node) { return profiler.runnerFor(node); }};
    return {.tasks = &tasks};
  }

  void execute(ArrayRef<Tensor> feeds) {
    ArrayRef<Value *> declared = graph->body().inputs();
    std::vector<Tensor> inputs;
    for (auto [input, isKept] : llvm::zip_equal(declared, isInState)) {
      inputs.push_back(isKept ? state.share(input->name) : feeds.front());
      feeds = feeds.drop_front(isKept ? 0 : 1);
    }
    profiler.beginRun();
    Walker::Outcome outcome = walker.run(inputs);
    for (auto &write : outcome.writes)
      write.second = detached(std::move(write.second));
    for (Tensor &result : outcome.results)
      result = detached(std::move(result));
    for (auto &[position, tensor] : outcome.writes)
      state.set(declared[position]->name, std::move(tensor));
    results = std::move(outcome.results);
  }

  std::unique_ptr<Graph> graph;
  ReferenceState &state;
  Profiler profiler;
  Walker walker;
  std::vector<bool> isInState;
  std::vector<Tensor> results;
};

class ReferenceBackend : public Backend {
public:
  explicit ReferenceBackend(const BackendOptions &options) : tasks(options.threads), isProfiled(options.profile) {}

  std::unique_ptr<State> createState() override { return std::make_unique<ReferenceState>(); }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &state) override {
    std::unique_ptr<Program> program;
    Error failure = guarded([&] {
      throwIf(decompose(*graph));
      throwIf(simplify(*graph));
      program =
          std::make_unique<ReferenceProgram>(std::move(graph), static_cast<ReferenceState &>(state), tasks, isProfiled);
    });
    if (failure)
      return failure;
    return program;
  }

private:
  TaskPool tasks;
  bool isProfiled;
};

} // namespace

Expected<std::unique_ptr<Backend>> createReferenceBackend(const BackendOptions &options) {
  return std::make_unique<ReferenceBackend>(options);
}

} // namespace gradus
