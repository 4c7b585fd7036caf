#include "interpreter/cpu/CpuBackend.h"

#include "interpreter/cpu/CpuState.h"
#include "interpreter/cpu/Flow.h"
#include "interpreter/cpu/Region.h"
#include "interpreter/cpu/Team.h"
#include "interpreter/reference/Collectives.h"
#include "interpreter/runtime/Cores.h"
#include "ir/Memory.h"
#include "ir/Pages.h"
#include "ir/ops/training/Collectives.h"
#include "passes/kernels/Fuse.h"

#include <future>
#include <map>

namespace gradus {
namespace {

/// Makes later checks of memory count these bytes. Besides, threads that first touched a huge page together in a step
/// would each clear one, and all but one for nothing.
void populate(std::byte *arena, int64_t bytes, Team &team) {
  constexpr int64_t MinBytesPerThread = 4 << 20;
  unsigned count = std::clamp<int64_t>(bytes / MinBytesPerThread, 1, team.size());
  team.run(count, [&](unsigned index) { touchMemory(arena + bytes / count * index, bytes / count); });
}

class CpuProgram : public Program {
public:
  CpuProgram(std::unique_ptr<Graph> fused, CpuState &state, const StateLayouts &layouts, const Machine &machine,
             Team &team, const BackendOptions &options, const RegionMaker &makeRegion)
      : graph(std::move(fused)), state(state), team(team) {
    if (options.profile)
      profiler.emplace();
    // The other cores move the state while this one plans.
    bool isAlone = team.size() == 1;
    std::future<void> placing = std::async(isAlone ? std::launch::deferred : std::launch::async | std::launch::deferred,
                                           [&, core = isAlone ? -1 : sched_getcpu()] {
                                             runtime::leaveCore(core, 1);
                                             state.place(layouts, team);
                                           });
    SmallVector<const Stage *> stages;
    graph->body().walk([&](const Node &node) {
      if (!isRegion(node))
        return;
      Plan plan = planRegion(node, machine.target, layouts);
      size_t capturedCount = std::ranges::count(plan.buffers, Buffer::Captured, &Buffer::place);
      BoundRegion &bound = regions[&node] = {makeRegion(std::move(plan))};
      bound.pointers.resize(capturedCount + node.outputs().size());
      bound.resultCount = node.outputs().size();
      stages.append(bound.region->stagesToCompile());
      bound.region->reserve(size);
    });
    library.emplace(stages, machine, team);
    std::shared_ptr<std::byte> memory = allocatePages(size.bytes());
    Workspace workspace{memory, memory.get(), memory.get() + size.arena, size.scratchPerThread, options.ranks};
    // In the graph's order, which all ranks share.
    graph->body().walk([&](const Node &node) {
      if (isRegion(node))
        regions.at(&node).region->prepare(*library, workspace, profiler ? &*profiler : nullptr,
                                          options.flushSubnormals);
    });

    placing.get();
    // Other threads touch their own scratch, so that it lies near them.
    populate(workspace.arena, isAlone ? size.bytes() : size.arena, team);
    for (const Value *input : graph->body().inputs()) {
      if (!state.contains(input->name))
        feedPositions.push_back(inputs.size());
      inputs.push_back(state.contains(input->name) ? state.storage(input->name) : Tensor());
    }
    if (findFallback(*graph))
      walker.emplace(*graph,
                     Walker::Options{.runnerFor = [&](const Node &node) { return runnerFor(node, options.ranks); }});
    else
      bindFlow();
  }

  Expected<ArrayRef<Tensor>> run(ArrayRef<Tensor> feeds) override {
    if (profiler)
      profiler->beginRun();
    if (Error failure = guarded([&] { walker ? walk(feeds) : runFlow(feeds); }))
      return failure;
    return results;
  }

  int64_t workspaceBytes() const override { return size.bytes(); }

  std::vector<KernelProfile> profile() const override {
    return profiler ? profiler->kernels() : std::vector<KernelProfile>();
  }

private:
  struct BoundRegion {
    std::unique_ptr<Region> region;
    /// To what it captures, then to its results.
    std::vector<std::byte *> pointers;
    size_t resultCount = 0;

    void run(Team &team) {
      region->run(team, ArrayRef(pointers).drop_back(resultCount), ArrayRef(pointers).take_back(resultCount));
    }
  };

  static Tensor allocate(const Value &value) { return {value.type.dtype(), value.type.sizes()}; }

  /// A graph of static sizes, as most are, runs with everything bound beforehand and no allocation.
  void bindFlow() {
    Flow flow = planFlow(*graph, tables);
    actions = flow.actions;
    for (const Node *node : flow.regions)
      numberedRegions.push_back(&regions.at(node));
    for (auto [given, bytes] : flow.variables) {
      if (!given)
        cells.emplace_back(DType::Byte, bytes);
      else
        cells.push_back(given->node() ? *given->constantTensor() : inputs[given->index()]);
      variables.push_back(cells.back().data());
    }
    for (auto [variable, result] : llvm::zip(flow.results, graph->body().results()))
      variables[variable] = results.emplace_back(cells[variable] = allocate(*result)).data();
  }

  void runFlow(ArrayRef<Tensor> feeds) {
    for (auto [position, feed] : llvm::zip(feedPositions, feeds))
      variables[position] = feed.data();
    runtime::run(tables.tables(), actions, variables.data(), [&](int64_t number, runtime::Span<int32_t> operands) {
      BoundRegion &bound = *numberedRegions[number];
      for (auto [pointer, operand] : llvm::zip(bound.pointers, operands))
        runtime::refresh(pointer, variables[operand]);
      bound.run(team);
      return true;
    });
  }

  Walker::Runner runnerFor(const Node &node, Communicator *ranks) {
    if (isCollective(node))
      return collectiveRunner(node, *ranks);
    if (!isRegion(node))
      return profiler ? profiler->timedReference(node, true) : Walker::Runner();
    return [this, &node, &bound = regions.at(&node)](auto operands, auto produced) {
      for (auto [tensor, output] : llvm::zip(produced, node.outputs()))
        tensor = allocate(*output);
      for (auto [pointer, tensor] : llvm::zip(bound.pointers, llvm::concat<Tensor>(operands, produced)))
        runtime::refresh(pointer, tensor.data());
      bound.run(team);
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
  std::map<const Node *, BoundRegion> regions;
  WorkspaceSize size;
  std::optional<KernelLibrary> library;
  std::vector<Tensor> inputs, results;
  SmallVector<unsigned> feedPositions;

  /// Without it, the flow runs.
  std::optional<Walker> walker;
  TableWriter tables;
  runtime::List<runtime::Action> actions;
  std::vector<BoundRegion *> numberedRegions;
  std::vector<Tensor> cells;
  std::vector<std::byte *> variables;
};

class CpuBackend : public Backend {
public:
  CpuBackend(Machine host, const BackendOptions &options, RegionMaker makeRegion)
      : machine(std::move(host)), options(options), makeRegion(std::move(makeRegion)), team(machine.target.threads) {}

  std::unique_ptr<State> createState() override { return std::make_unique<CpuState>(); }

  bool isNative(DType precision) const override { return machine.isNative(precision); }

  void runOnThreads(function_ref<void(unsigned, unsigned)> work) override {
    team.run(team.size(), [&](unsigned index) { work(index, team.size()); });
  }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &anyState) override {
    auto &state = static_cast<CpuState &>(anyState);
    std::unique_ptr<Program> program;
    Error failure = guarded([&] {
      requireWritesInState(*graph, state);
      requireRanks(*graph, options.ranks);
      StateLayouts layouts = state.layouts();
      formRegions(*graph, machine.target, layouts);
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
