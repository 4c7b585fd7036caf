#include "interpreter/cpu/CpuProgram.h"

#include "interpreter/cpu/Flow.h"
#include "interpreter/cpu/Team.h"
#include "interpreter/reference/Collectives.h"
#include "interpreter/runtime/Cores.h"
#include "ir/Memory.h"
#include "ir/Pages.h"
#include "ir/ops/training/Collectives.h"
#include "passes/kernels/Fuse.h"

#include "llvm/ADT/MapVector.h"

#include <future>

namespace gradus {
namespace {

constexpr int64_t MinBytesPerThread = 4 << 20;

/// Makes later checks of memory count these bytes. Besides, threads that first touched a huge page together in a step
/// would each clear one, and all but one for nothing.
void populate(std::byte *memory, int64_t bytes, Team &team) {
  unsigned count = std::clamp<int64_t>(bytes / MinBytesPerThread, 1, team.size());
  team.run(count, [&](unsigned index) { touchMemory(memory + bytes / count * index, bytes / count); });
}

/// The other cores move the state while this one plans and links.
std::future<void> startPlacing(CpuState &state, const StateLayouts &layouts, Team &team) {
  bool isAlone = team.size() == 1;
  return std::async(isAlone ? std::launch::deferred : std::launch::async | std::launch::deferred,
                    [&, core = isAlone ? -1 : sched_getcpu()] {
                      runtime::leaveCore(core, 1);
                      state.place(layouts, team);
                    });
}

} // namespace

CpuProgram::CpuProgram(const Host &host, std::unique_ptr<Graph> fused, const StateLayouts &layouts,
                       const RegionMaker &makeRegion)
    : host(host), graph(std::move(fused)) {
  if (host.options.profile)
    profiler.emplace();
  std::future<void> placing = startPlacing(host.state, layouts, host.team);
  SmallVector<const Stage *> stages;
  // In the graph's order, which all ranks share.
  llvm::MapVector<const Node *, Region *> planned;
  graph->body().walk([&](const Node &node) {
    if (!isRegion(node))
      return;
    std::unique_ptr<Region> region = makeRegion(planRegion(node, host.machine.target, layouts));
    stages.append(region->stagesToCompile());
    region->reserve(size);
    planned[&node] = region.get();
    regions.push_back(std::move(region));
  });
  library.emplace(stages, host.machine, host.team);
  placing.get();
  Workspace workspace = allocateWorkspace();
  for (Region *region : llvm::make_second_range(planned))
    region->prepare(*library, workspace, profiler ? &*profiler : nullptr, host.options.flushSubnormals);
  for (const Value *input : graph->body().inputs())
    inputNames.push_back(input->name);
  bindInputs();
  if (findFallback(*graph))
    walker.emplace(
        *graph, Walker::Options{.runnerFor = [&](const Node &node) { return runnerFor(node, planned.lookup(&node)); }});
  else
    flow.emplace(FlowImage::of(*graph), inputs, regions);
}

CpuProgram::CpuProgram(const Host &host, ProgramImage image, Sources sources)
    : host(host), sources(std::move(sources)), size(image.size), inputNames(std::move(image.inputNames)) {
  std::future<void> placing = startPlacing(host.state, image.layouts, host.team);
  library.emplace(std::move(image.code), host.machine);
  placing.get();
  Workspace workspace = allocateWorkspace();
  for (RegionImage &region : image.regions)
    regions.emplace_back(std::make_unique<RegionRunner>())
        ->load(std::move(region), *library, workspace, host.options.flushSubnormals);
  bindInputs();
  flow.emplace(std::move(image.flow), inputs, regions);
}

std::optional<ProgramImage> CpuProgram::image() const {
  if (!flow)
    return std::nullopt;
  ProgramImage image{host.state.layouts(), inputNames, size, library->code(), {}, flow->image()};
  for (const std::unique_ptr<RegionRunner> &region : regions)
    image.regions.push_back(region->image());
  return image;
}

Workspace CpuProgram::allocateWorkspace() const {
  std::shared_ptr<std::byte> memory = allocatePages(size.bytes(), /*isWritten=*/false);
  Workspace workspace{memory, memory.get(), memory.get() + size.arena, size.scratchPerThread, host.options.ranks};
  populate(workspace.arena, size.arena, host.team);
  // Small scratch is left to its thread's first step, so that it lies near that thread.
  if (host.team.size() == 1 || size.scratchPerThread >= MinBytesPerThread)
    populate(workspace.scratch, size.bytes() - size.arena, host.team);
  return workspace;
}

void CpuProgram::bindInputs() {
  for (const std::string &name : inputNames) {
    if (!host.state.contains(name))
      feedPositions.push_back(inputs.size());
    inputs.push_back(host.state.contains(name) ? host.state.storage(name) : Tensor());
  }
}

Walker::Runner CpuProgram::runnerFor(const Node &node, RegionRunner *region) {
  if (isCollective(node))
    return collectiveRunner(node, *host.options.ranks);
  if (!region)
    return profiler ? profiler->timedReference(node, true) : Walker::Runner();
  return [this, &node, region](auto operands, auto produced) {
    for (auto [tensor, output] : llvm::zip(produced, node.outputs()))
      tensor = Tensor(output->type.dtype(), output->type.sizes());
    auto pointersTo = [](ArrayRef<Tensor> tensors) {
      return llvm::to_vector<16>(llvm::map_range(tensors, std::mem_fn(&Tensor::data)));
    };
    region->run(host.team, size.threads, pointersTo(operands), pointersTo(produced));
  };
}

ArrayRef<Tensor> CpuProgram::walk(ArrayRef<Tensor> feeds) {
  for (auto [position, feed] : llvm::zip(feedPositions, feeds))
    inputs[position] = feed;
  Walker::Outcome outcome = walker->run(inputs);
  for (auto &[position, tensor] : outcome.writes)
    host.state.set(inputNames[position], std::move(tensor));
  return walkedResults = std::move(outcome.results);
}

ArrayRef<Tensor> CpuProgram::runFlow(ArrayRef<Tensor> feeds) {
  for (auto [position, feed] : llvm::zip(feedPositions, feeds))
    flow->feed(position, feed);
  auto runOn = [&](unsigned threads) { return flow->run(host.team, threads); };
  // A profile is of the first thread's share, and a rank's time is that of the slowest.
  if (profiler || host.options.ranks)
    return runOn(size.threads);
  if (!threadChoice)
    threadChoice.emplace(size.threads);
  return threadChoice->time(runOn);
}

Expected<ArrayRef<Tensor>> CpuProgram::run(ArrayRef<Tensor> feeds) {
  if (profiler)
    profiler->beginRun();
  ArrayRef<Tensor> results;
  if (Error failure = guarded([&] { results = walker ? walk(feeds) : runFlow(feeds); }))
    return failure;
  return results;
}

std::vector<KernelProfile> CpuProgram::profile() const {
  return profiler ? profiler->kernels() : std::vector<KernelProfile>();
}

} // namespace gradus
