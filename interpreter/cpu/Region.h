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

/// A plan with nothing left of the graph.
struct RegionImage {
  struct Check {
    Location location;
    std::string message;
    DType dtype = DType::Long;
  };

  std::vector<std::byte> tables;
  runtime::Region region{};
  std::vector<Check> checks;
  size_t capturedCount = 0;
};

/// Runs an image on a team.
class RegionRunner {
public:
  virtual ~RegionRunner() = default;

  /// With `flushesSubnormals`, the kernels take subnormal floats for 0, which is faster. `library` outlives this.
  void load(RegionImage image, const KernelLibrary &library, const Workspace &workspace, bool flushesSubnormals);
  /// Takes at most `threads`. Throws a `Diagnostic` if a check fails, and then leaves the state as it was.
  virtual void run(Team &team, unsigned threads, ArrayRef<std::byte *> captured, ArrayRef<std::byte *> results);
  const RegionImage &image() const { return loaded; }

protected:
  runtime::Frame frame;
  std::optional<Exchanger> exchanger;

private:
  RegionImage loaded;
  std::shared_ptr<std::byte> memory;
};

/// Runs a plan, which profiles and exchanges need. Tests derive from this to move the buffers between guard pages.
class Region : public RegionRunner, private runtime::Stopwatch {
public:
  explicit Region(Plan plan) : plan(std::move(plan)) {}

  SmallVector<const Stage *> stagesToCompile() const;
  void reserve(WorkspaceSize &size) const { size.include(plan); }

  /// Loads the plan's image. `profiler` may be null. May be called again.
  virtual void prepare(const KernelLibrary &library, const Workspace &workspace, Profiler *profiler,
                       bool flushesSubnormals);

protected:
  Plan plan;

private:
  void start(int32_t launch) override { timer.emplace(profiler, launch == Wait ? waitProfile : profiles[launch]); }
  void stop() override { timer.reset(); }

  Profiler *profiler = nullptr;
  std::optional<Profiler::Timer> timer;
  std::vector<size_t> profiles; ///< For each launch.
  size_t waitProfile = 0;
};

} // namespace gradus
