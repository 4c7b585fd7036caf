#include "interpreter/cuda/CudaBackend.h"

#include "interpreter/cuda/Region.h"
#include "interpreter/reference/Collectives.h"
#include "ir/ops/training/Collectives.h"
#include "passes/kernels/Fuse.h"

#include <map>

namespace gradus {
namespace cuda {
namespace {

/// A graph that is one region, as most are, stays on the device. In any other the host takes the branches and the loops
/// and computes what has dynamic sizes, and the values between regions pass through its memory.
class CudaProgram : public Program {
public:
  CudaProgram(std::unique_ptr<Graph> source, Device &device, LibraryCalls &calls, CudaState &state, bool isProfiled)
      : graph(std::move(source)), device(device), state(state) {
    if (isProfiled)
      profiler.emplace();
    auto isSupported = [&](const LibraryWork &work) { return calls.find(work) != nullptr; };
    std::vector<KeptCall> kept = prepare(*graph, state, isSupported);
    SmallVector<const Plan *> plans;
    int64_t temporaryBytes = 0;
    graph->body().walk([&](const Node &node) {
      if (!isRegion(node))
        return;
      Plan plan = planRegion(node, state, kept, isSupported, /*mergesGrids=*/!profiler);
      Region &region =
          regions.try_emplace(&node, device, std::move(plan), calls, profiler ? &*profiler : nullptr).first->second;
      plans.push_back(&region.plan());
      temporaryBytes = std::max(temporaryBytes, region.temporaryBytes());
    });
    Ptx ptx = compileKernels(plans);
    if (!ptx.text.empty())
      load(ptx.text);
    temporary = device.temporary(temporaryBytes);
    for (auto &[node, region] : regions)
      region.bind(state, module, ptx, *temporary);

    if (regions.size() == 1 && llvm::all_of(graph->body().nodes(), [](const Node &node) {
          return isRegion(node) || node.primitive() == Primitive::Constant;
        }))
      captured = regions.begin()->first->capturedValues();
    else
      walker.emplace(*graph, Walker::Options{.runnerFor = [this](const Node &node) { return runnerFor(node); }});
  }

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override {
    return attempt([&] {
      if (profiler)
        profiler->beginRun();
      if (walker)
        return walk(feeds);
      startSoleRegion(feeds);
      finishSoleRegion();
    });
  }

  unsigned queueLength() const override { return walker || profiler ? 0 : Region::MaxPending; }
  Error start(ArrayRef<Tensor> feeds) override {
    return attempt([&] { startSoleRegion(feeds); }).takeError();
  }
  Expected<ArrayRef<Tensor>> finish() override {
    return attempt([&] { finishSoleRegion(); });
  }

  std::vector<KernelProfile> profile() const override {
    return profiler ? profiler->kernels() : std::vector<KernelProfile>();
  }

private:
  Expected<ArrayRef<Tensor>> attempt(function_ref<void()> work) {
    if (Error failure = guarded([&] {
          auto lock = device.enter();
          work();
        }))
      return failure;
    return results;
  }

  void load(const std::string &ptx) {
    std::array<char, 2048> log{};
    int keys[] = {Driver::ErrorLog, Driver::ErrorLogBytes};
    void *values[] = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
    int status = device.driver.loadModule.attempt(module.out(), ptx.c_str(), std::size(keys), keys, values);
    if (status)
      throwIf(error("the NVIDIA driver cannot load the kernels: {0}\n{1}", device.driver.describe(status), log.data()));
  }

  /// A tensor for each of the graph's inputs, but none for those in the state.
  std::vector<Tensor> inputsFrom(ArrayRef<Tensor> feeds) const {
    std::vector<Tensor> inputs;
    const Tensor *next = feeds.begin();
    for (const Value *input : graph->body().inputs())
      inputs.push_back(state.contains(input->name) ? Tensor() : *next++);
    return inputs;
  }

  void startSoleRegion(ArrayRef<Tensor> feeds) {
    std::vector<Tensor> inputs = inputsFrom(feeds), operands;
    for (const Value *value : captured)
      operands.push_back(value->node() ? Tensor() : inputs[value->index()]);
    regions.begin()->second.start(operands);
  }

  void finishSoleRegion() {
    std::vector<Tensor> outputs = regions.begin()->second.finish();
    results.clear();
    for (const Value *result : graph->body().results())
      results.push_back(outputs[result->index()]);
  }

  Walker::Runner runnerFor(const Node &node) {
    if (isCollective(node))
      return collectiveRunner(node, *device.ranks);
    if (!isRegion(node))
      return profiler ? profiler->timedReference(node, true) : Walker::Runner();
    return [&region = regions.at(&node)](ArrayRef<Tensor> operands, llvm::MutableArrayRef<Tensor> produced) {
      region.start(operands);
      llvm::copy(region.finish(), produced.begin());
    };
  }

  static bool isOnHost(const Use &use) {
    const Node *owner = use.user->parent()->parent();
    return !owner || owner->primitive() != Primitive::Kernel;
  }

  void walk(ArrayRef<Tensor> feeds) {
    std::vector<Tensor> inputs = inputsFrom(feeds);
    for (auto [tensor, input] : llvm::zip(inputs, graph->body().inputs()))
      if (state.contains(input->name) && llvm::any_of(input->uses(), isOnHost))
        tensor = state.get(input->name);
    Walker::Outcome outcome = walker->run(inputs);
    for (auto &[position, tensor] : outcome.writes)
      state.set(graph->body().inputs()[position]->name, std::move(tensor));
    results = std::move(outcome.results);
  }

  std::unique_ptr<Graph> graph;
  Device &device;
  CudaState &state;
  std::optional<Profiler> profiler;
  Owned<> module{device.driver.unloadModule};
  Memory temporary;
  std::map<const Node *, Region> regions;
  std::optional<Walker> walker;
  SmallVector<Value *> captured;
  std::vector<Tensor> results;
};

class CudaBackend : public Backend {
public:
  explicit CudaBackend(const BackendOptions &options) : options(options) {}

  std::unique_ptr<State> createState() override { return std::make_unique<CudaState>(device); }

  bool isNative(DType precision) const override { return isLowPrecision(precision); }

  bool wantsData(int64_t bytes) override {
    // The rest is left for the model and its intermediate results.
    constexpr int64_t Share = 8;
    auto lock = device.enter();
    size_t free = 0, total = 0;
    device.driver.getMemoryInfo(&free, &total);
    bool fits = bytes <= free / Share;
    // All ranks must compile the same graph.
    return !(options.ranks && options.ranks->firstToDiffer(fits)) && fits;
  }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &state) override {
    std::unique_ptr<Program> program;
    Error failure = guarded([&] {
      auto lock = device.enter();
      requireRanks(*graph, options.ranks);
      program = std::make_unique<CudaProgram>(std::move(graph), device, calls, static_cast<CudaState &>(state),
                                              options.profile);
    });
    if (failure)
      return failure;
    return program;
  }

private:
  BackendOptions options;
  Device device{options.ranks};
  LibraryCalls calls{device, options.allowTf32};
};

} // namespace
} // namespace cuda

Expected<std::unique_ptr<Backend>> createCudaBackend(const BackendOptions &options) {
  std::unique_ptr<Backend> backend;
  if (Error failure = guarded([&] { backend = std::make_unique<cuda::CudaBackend>(options); }))
    return failure;
  return backend;
}

Expected<std::string> compileToPtx(std::unique_ptr<Graph> graph, const State &state) {
  std::string text;
  Error failure = guarded([&] {
    requireRanks(*graph, nullptr);
    auto always = [](const cuda::LibraryWork &) { return true; };
    std::vector<cuda::KeptCall> kept = cuda::prepare(*graph, state, always);
    std::vector<cuda::Plan> plans;
    graph->body().walk([&](const Node &node) {
      if (isRegion(node))
        plans.push_back(cuda::planRegion(node, state, kept, always, /*mergesGrids=*/true));
    });
    text = cuda::compileKernels(SmallVector<const cuda::Plan *>(llvm::make_pointer_range(plans))).text;
  });
  if (failure)
    return failure;
  return text;
}

} // namespace gradus
