#pragma once

#include "interpreter/cpu/Exchanger.h"
#include "interpreter/cpu/Jit.h"
#include "interpreter/cpu/TableWriter.h"
#include "interpreter/reference/Profiler.h"
#include "interpreter/runtime/Region.h"
#include "passes/kernels/Plan.h"

namespace gradus {

/// Runs the passes from `decompose` to `fuse` on a specialized graph. Throws a `Diagnostic`.
void formRegions(Graph &graph, const Target &target, StateLayouts &layouts);

/// Writes a plan as the runtime reads it. `numberOf` gives a stage's place among the frame's kernels.
runtime::Region tabulate(const Plan &plan, TableWriter &tables, function_ref<int32_t(const Stage &)> numberOf);

/// The memory that plans take turns to use: an arena, then each thread's scratch.
struct WorkspaceSize {
  int64_t arena = 0;
  int64_t scratchPerThread = 0;
  unsigned threads = 1;

  void include(const Plan &plan);
  int64_t bytes() const { return arena + threads * scratchPerThread; }
};

struct Workspace {
  std::shared_ptr<std::byte> memory;
  std::byte *arena = nullptr;
  std::byte *scratch = nullptr;
  int64_t scratchPerThread = 0;
  /// For plans with exchanges.
  Communicator *ranks = nullptr;
};

/// Runs a plan on a team. Tests derive from this to move the buffers between guard pages.
class Region : private runtime::Stopwatch {
public:
  explicit Region(Plan plan) : plan(std::move(plan)) {}
  virtual ~Region() = default;

  SmallVector<const Stage *> stagesToCompile() const;
  void reserve(WorkspaceSize &size) const { size.include(plan); }

  /// `profiler` may be null. With `flushesSubnormals`, the kernels take subnormal floats for 0, which is faster. May be
  /// called again.
  virtual void prepare(const KernelLibrary &library, const Workspace &workspace, Profiler *profiler,
                       bool flushesSubnormals);
  /// Throws a `Diagnostic` if a check fails, and then leaves the state as it was.
  virtual void run(Team &team, ArrayRef<std::byte *> captured, ArrayRef<std::byte *> results);

protected:
  Plan plan;

private:
  void start(int32_t launch) override { timer.emplace(profiler, launch == Wait ? waitProfile : profiles[launch]); }
  void stop() override { timer.reset(); }

  TableWriter tables;
  runtime::Region table{};
  runtime::Frame frame;
  std::vector<Kernel> kernels;
  std::shared_ptr<std::byte> memory;
  std::optional<Exchanger> exchanger;
  Profiler *profiler = nullptr;
  std::optional<Profiler::Timer> timer;
  std::vector<size_t> profiles; ///< For each launch.
  size_t waitProfile = 0;
};

} // namespace gradus
