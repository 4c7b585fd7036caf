#include "interpreter/cpu/CpuBackend.h"

#include "interpreter/cpu/CpuState.h"
#include "interpreter/cpu/Region.h"
#include "interpreter/cpu/Team.h"
#include "ir/Pages.h"
#include "passes/Decompose.h"
#include "passes/Simplify.h"
#include "passes/kernels/Fuse.h"

#include <map>

namespace gradus {
namespace {

class CpuProgram : public Program {
public:
  CpuProgram(std::unique_ptr<Graph> fused, CpuState &state, const StateLayouts &layouts, const Machine &machine,
             Team &team, const BackendOptions &options, const RegionMaker &makeRegion)
      : graph(std::move(fused)), state(state), team(team) {
    if (options.profile)
      profiler.emplace();
    SmallVector<const Stage *> stages;
    graph->body().walk([&](const Node &node) {
      if (isRegion(node))
        stages.append((regions[&node] = makeRegion(planRegion(node, machine.target, layouts)))->stagesToCompile());
    });
    library.emplace(stages, machine, team);
    Workspace workspace = allocateWorkspace();
    for (auto &[node, region] : regions)
      region->prepare(*library, workspace, profiler ? &*profiler : nullptr, options.flushSubnormals);

    state.place(layouts, team);
    for (const Value *input : graph->body().inputs()) {
      if (!state.contains(input->name))
        feedPositions.push_back(inputs.size());
      inputs.push_back(state.contains(input->name) ? state.storage(input->name) : Tensor());
    }
    if (!bindSoleRegion())
      walker.emplace(*graph, Walker::Options{.runnerFor = [this](const Node &node) { return runnerFor(node); }});
  }

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override {
    if (profiler)
      profiler->beginRun();
    if (Error failure = guarded([&] { walker ? walk(feeds) : runSoleRegion(feeds); }))
      return failure;
    return results;
  }

  std::vector<KernelProfile> profile() const override {
    return profiler ? profiler->kernels() : std::vector<KernelProfile>();
  }

private:
  Workspace allocateWorkspace() const {
    // Neighbouring threads' scratch is a page apart, beyond the reach of the processor's prefetching.
    constexpr int64_t Page = 4096;
    int64_t arena = 0, scratch = 0, threads = 1;
    for (const auto &[node, region] : regions) {
      arena = std::max<int64_t>(arena, llvm::alignTo(region->arenaBytes(), Page));
      scratch = std::max<int64_t>(scratch, llvm::alignTo(region->scratchPerThread(), Page) + Page);
      threads = std::max<int64_t>(threads, region->threads());
    }
    std::shared_ptr<std::byte> memory = allocatePages(arena + threads * scratch);
    return {memory, memory.get(), memory.get() + arena, scratch};
  }

  static Tensor allocate(const Value &value) { return {value.type.dtype(), value.type.sizes()}; }

  /// A graph that is one region, as most are, runs with everything bound beforehand and no allocation.
  bool bindSoleRegion() {
    if (regions.size() != 1 || llvm::any_of(graph->body().nodes(), [](const Node &node) {
          return !isRegion(node) && node.primitive() != Primitive::Constant;
        }))
      return false;
    const Node &node = *regions.begin()->first;
    for (const Value *value : node.capturedValues()) {
      const auto *feed = value->node() ? feedPositions.end() : llvm::find(feedPositions, value->index());
      if (feed != feedPositions.end())
        capturedFeeds.emplace_back(captured.size(), feed - feedPositions.begin());
      captured.push_back(value->node() ? *value->constantTensor() : inputs[value->index()]);
    }
    for (const Value *output : node.outputs())
      outputs.push_back(allocate(*output));
    for (const Value *result : graph->body().results())
      results.push_back(outputs[result->index()]);
    return true;
  }

  void runSoleRegion(ArrayRef<Tensor> feeds) {
    for (auto [position, feed] : capturedFeeds)
      captured[position] = feeds[feed];
    regions.begin()->second->run(team, captured, outputs);
  }

  Walker::Runner runnerFor(const Node &node) {
    if (!isRegion(node))
      return profiler ? profiler->timedReference(node, true) : Walker::Runner();
    return
        [this, &node, &region = regions.at(&node)](ArrayRef<Tensor> operands, llvm::MutableArrayRef<Tensor> produced) {
          for (auto [tensor, output] : llvm::zip(produced, node.outputs()))
            tensor = allocate(*output);
          region->run(team, operands, produced);
        };
  }

  void walk(ArrayRef<Tensor> feeds) {
    for (auto [position, feed] : llvm::zip(feedPositions, feeds))
      inputs[position] = feed;
    Walker::Outcome outcome = walker->run(inputs);
    for (auto &[position, tensor] : outcome.writes)
      state.set(graph->body().inputs()[position]->name, std::move(tensor));
    results = std::move(outcome.results);
  }

  std::unique_ptr<Graph> graph;
  CpuState &state;
  Team &team;
  std::optional<Profiler> profiler;
  std::map<const Node *, std::unique_ptr<Region>> regions;
  std::optional<KernelLibrary> library;
  std::optional<Walker> walker;
  std::vector<Tensor> inputs, captured, outputs, results;
  SmallVector<unsigned> feedPositions;
  SmallVector<std::pair<unsigned, unsigned>> capturedFeeds; ///< Its position among the captured, and among the feeds.
};

class CpuBackend : public Backend {
public:
  CpuBackend(Machine host, const BackendOptions &options, RegionMaker makeRegion)
      : machine(std::move(host)), options(options), makeRegion(std::move(makeRegion)), team(machine.target.threads) {}

  std::unique_ptr<State> createState() override { return std::make_unique<CpuState>(); }

  bool isNative(DType precision) const override { return precision == DType::BFloat16 && machine.hasDotInstruction; }

  void runOnThreads(function_ref<void(unsigned, unsigned)> work) override {
    team.run(team.size(), [&](unsigned index) { work(index, team.size()); });
  }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &anyState) override {
    auto &state = static_cast<CpuState &>(anyState);
    std::unique_ptr<Program> program;
    Error failure = guarded([&] {
      requireWritesInState(*graph, state);
      StateLayouts layouts = state.layouts();
      throwIf(decompose(*graph));
      throwIf(simplify(*graph));
      throwIf(chooseLayouts(*graph, machine.target, layouts));
      throwIf(fuse(*graph, layouts));
      program = std::make_unique<CpuProgram>(std::move(graph), state, layouts, machine, team, options, makeRegion);
    });
    if (failure)
      return failure;
    return program;
  }

private:
  Machine machine;
  BackendOptions options;
  RegionMaker makeRegion;
  Team team;
};

} // namespace

Expected<std::unique_ptr<Backend>> createCpuBackend(const BackendOptions &options) {
  return createCpuBackend(options, [](Plan plan) { return std::make_unique<Region>(std::move(plan)); });
}

Expected<std::unique_ptr<Backend>> createCpuBackend(const BackendOptions &options, RegionMaker makeRegion) {
  Expected<Machine> machine = hostMachine(options.threads);
  if (!machine)
    return machine.takeError();
  return std::make_unique<CpuBackend>(std::move(*machine), options, std::move(makeRegion));
}

} // namespace gradus
