#pragma once

#include "interpreter/cpu/Jit.h"
#include "interpreter/reference/Profiler.h"
#include "passes/kernels/Plan.h"

namespace gradus {

/// The memory that a program's regions take turns to use.
struct Workspace {
  std::shared_ptr<std::byte> memory;
  std::byte *arena = nullptr;
  std::byte *scratch = nullptr;
  int64_t scratchPerThread = 0;
};

/// Runs a plan on a team. Tests derive from this to move the buffers between guard pages.
class Region {
public:
  explicit Region(Plan plan);
  virtual ~Region() = default;

  SmallVector<const Stage *> stagesToCompile() const;
  int64_t arenaBytes() const { return plan.arenaBytes; }
  int64_t scratchPerThread() const { return plan.localBytes + kernelScratch; }
  unsigned threads() const { return threadCount; }

  /// `profiler` may be null. With `flushesSubnormals`, the kernels take subnormal floats for 0, which is faster. May be
  /// called again.
  virtual void prepare(const KernelLibrary &library, const Workspace &workspace, Profiler *profiler,
                       bool flushesSubnormals);
  /// Throws a `Diagnostic` if a check fails, and then leaves the state as it was.
  virtual void run(Team &team, ArrayRef<Tensor> captured, ArrayRef<Tensor> results);

protected:
  Plan plan;

private:
  struct Pointer {
    int buffer;
    int64_t offset;
    Buffer::Place place;
    int64_t bytesPerPart;
  };
  struct Call {
    const Stage *stage;
    Kernel kernel; ///< Null for a sort.
    SmallVector<Pointer> pointers;
    int64_t unitsPerPart; ///< Rows, or columns if there are no rows.
    int64_t columnCount;
    size_t profile;
  };

  void work(Team &team, unsigned thread);
  void runGroup(const Group &group, unsigned thread);
  void call(const Call &call, const Group &group, unsigned thread, int64_t shareBegin, int64_t partBegin,
            int64_t partEnd);
  const Plan::Check *firstFailedCheck() const;

  unsigned threadCount = 1;
  int64_t kernelScratch = 0;
  std::vector<Call> calls;
  std::vector<std::byte *> bases;
  SmallVector<int> external;
  Workspace memory;
  Profiler *profiler = nullptr;
  size_t waitProfile = 0;
  bool flushes = false;
};

} // namespace gradus
