#include "interpreter/reference/ReferenceBackend.h"

#include "interpreter/reference/Collectives.h"
#include "interpreter/reference/Profiler.h"
#include "interpreter/reference/TaskPool.h"
#include "interpreter/reference/Walker.h"
#include "ir/ops/training/Collectives.h"
#include "passes/Decompose.h"
#include "passes/Simplify.h"

#include "llvm/ADT/StringMap.h"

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

/// A tensor that does not share its elements with a feed, which the caller may change.
Tensor detached(Tensor tensor) { return tensor.isExclusive() ? tensor : tensor.clone(); }

class ReferenceProgram : public Program {
public:
  ReferenceProgram(std::unique_ptr<Graph> compiled, ReferenceState &state, TaskPool &tasks,
                   const BackendOptions &options)
      : graph(std::move(compiled)), state(state), walker(*graph, walkerOptions(tasks, options)) {
    for (const Value *input : graph->body().inputs())
      isInState.push_back(state.contains(input->name));
    requireWritesInState(*graph, state);
  }

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override {
    if (Error failure = guarded([&] { execute(feeds); }))
      return failure;
    return results;
  }

  std::vector<KernelProfile> profile() const override { return profiler.kernels(); }

private:
  Walker::Options walkerOptions(TaskPool &tasks, const BackendOptions &options) {
    auto runnerFor = [this, options](const Node &node) {
      if (isCollective(node))
        return collectiveRunner(node, *options.ranks);
      return options.profile ? profiler.timedReference(node, /*isFallback=*/false) : Walker::Runner();
    };
    return {runnerFor, options.profile ? nullptr : &tasks};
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
  explicit ReferenceBackend(const BackendOptions &options) : tasks(options.threads), options(options) {}

  std::unique_ptr<State> createState() override { return std::make_unique<ReferenceState>(); }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &state) override {
    std::unique_ptr<Program> program;
    Error failure = guarded([&] {
      requireRanks(*graph, options.ranks);
      throwIf(decompose(*graph));
      throwIf(simplify(*graph));
      program =
          std::make_unique<ReferenceProgram>(std::move(graph), static_cast<ReferenceState &>(state), tasks, options);
    });
    if (failure)
      return failure;
    return program;
  }

private:
  TaskPool tasks;
  BackendOptions options;
};

} // namespace

Expected<std::unique_ptr<Backend>> createReferenceBackend(const BackendOptions &options) {
  return std::make_unique<ReferenceBackend>(options);
}

} // namespace gradus
