#include "interpreter/cpu/CpuBackend.h"

#include "interpreter/cache/CacheEntry.h"
#include "interpreter/cache/Key.h"
#include "interpreter/cpu/CpuProgram.h"
#include "interpreter/cpu/Team.h"
#include "interpreter/reference/Collectives.h"

namespace gradus {

GRADUS_FIELDS(Target, vectorBytes, vectorRegisters, hasBFloat16Dot, hasMatrixUnit, roundsToBFloat16, scalesByPowers,
              threads, chunkBytes, cyclesPerThread)
GRADUS_FIELDS(Machine, target, cpu, features, hasDotInstruction, hasMatrixInstructions)
GRADUS_FIELDS(Layout, strides, blockAxis, block, blockStride, offset, enclosingSpan)

template <class T> void transcribe(Archive &archive, runtime::List<T> &list) { archive(list.offset, list.size); }
GRADUS_FIELDS(runtime::Region, groups, reports, copies, localBytes, threads, maxSlots)
GRADUS_FIELDS(RegionImage::Check, location, message, dtype)
GRADUS_FIELDS(RegionImage, tables, region, checks, capturedCount)
GRADUS_FIELDS(FlowImage::Variable, constant, bytes)
GRADUS_FIELDS(FlowImage::Result, variable, type)
GRADUS_FIELDS(FlowImage, tables, actions, variables, results, resultCounts)
GRADUS_FIELDS(WorkspaceSize, arena, scratchPerThread, threads)
GRADUS_FIELDS(MachineCode, objects, kernelCount)
GRADUS_FIELDS(ProgramImage, layouts, inputNames, size, code, regions, flow)

namespace {

class CpuBackend : public Backend {
public:
  /// `makeRegion` is empty for plain regions.
  CpuBackend(Machine host, const BackendOptions &options, RegionMaker makeRegion)
      : machine(std::move(host)), options(options), makeRegion(std::move(makeRegion)), team(machine.target.threads) {}

  std::unique_ptr<State> createState() override { return std::make_unique<CpuState>(); }

  bool isNative(DType precision) const override { return machine.isNative(precision); }

  void runOnThreads(function_ref<void(unsigned, unsigned)> work) override {
    team.run(team.size(), [&](unsigned index) { work(index, team.size()); });
  }

  Expected<std::unique_ptr<Program>> compile(std::unique_ptr<Graph> graph, State &state) override {
    std::unique_ptr<Program> program;
    if (Error failure = guarded([&] { program = compileAnew(std::move(graph), static_cast<CpuState &>(state)); }))
      return failure;
    return program;
  }

  bool keepsPrograms() const override {
    // The binding makes a new option a matter for this function. Profiles and exchanges need the plans.
    [[maybe_unused]] const auto &[threads, profile, flushSubnormals, allowTf32, ranks] = options;
    return !profile && !ranks && !makeRegion;
  }

  std::unique_ptr<Program> findOrCompile(LazyGraph graph, State &anyState) override {
    auto &state = static_cast<CpuState &>(anyState);
    if (graph.key.empty() || !keepsPrograms())
      return compileAnew(std::move(graph).take(), state);
    Sources sources = graph.sources;
    CacheEntry entry(keyOf({}, [&](Archive &archive) { archive(graph.key, machine, state.layouts()); }), sources);
    if (std::optional<ProgramImage> image = entry.read<ProgramImage>()) {
      std::move(graph).drop();
      return std::make_unique<CpuProgram>(hostFor(state), std::move(*image), sources);
    }
    std::unique_ptr<CpuProgram> program = compileAnew(std::move(graph).take(), state);
    if (std::optional<ProgramImage> image = program->image())
      entry.write(*image);
    return program;
  }

private:
  CpuProgram::Host hostFor(CpuState &state) { return {machine, options, team, state}; }

  std::unique_ptr<CpuProgram> compileAnew(std::unique_ptr<Graph> graph, CpuState &state) {
    requireWritesInState(*graph, state);
    requireRanks(*graph, options.ranks);
    StateLayouts layouts = state.layouts();
    formRegions(*graph, machine.target, layouts);
    return std::make_unique<CpuProgram>(hostFor(state), std::move(graph), layouts, [&](Plan plan) {
      return makeRegion ? makeRegion(std::move(plan)) : std::make_unique<Region>(std::move(plan));
    });
  }

  Machine machine;
  BackendOptions options;
  RegionMaker makeRegion;
  Team team;
};

} // namespace

Expected<std::unique_ptr<Backend>> createCpuBackend(const BackendOptions &options) {
  Expected<Machine> machine = hostMachine(options.threads);
  if (!machine)
    return machine.takeError();
  return createCpuBackend(std::move(*machine), options, {});
}

std::unique_ptr<Backend> createCpuBackend(Machine machine, const BackendOptions &options, RegionMaker makeRegion) {
  return std::make_unique<CpuBackend>(std::move(machine), options, std::move(makeRegion));
}

} // namespace gradus
