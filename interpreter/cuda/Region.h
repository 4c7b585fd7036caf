#pragma once

#include "interpreter/cuda/CudaState.h"
#include "interpreter/cuda/LibraryCalls.h"
#include "interpreter/cuda/Ptx.h"
#include "interpreter/reference/Profiler.h"

#include <deque>

namespace gradus::cuda {

/// Runs a plan on the device: launch by launch the first time, which lets the libraries set themselves up, and from
/// then on as one CUDA graph. The caller has entered the device. Every failure throws a `Diagnostic`.
class Region {
public:
  /// How many runs may be started and not finished.
  static constexpr unsigned MaxPending = 4;

  /// With a profiler, the host waits for each launch and times it.
  Region(Device &device, Plan plan, LibraryCalls &calls, Profiler *profiler);
  ~Region();

  const Plan &plan() const { return layout; }
  int64_t temporaryBytes() const { return layout.bytes[Buffer::Arena] + workspaceBytes; }
  /// Gives every launch its function and its addresses.
  void bind(CudaState &state, Handle module, const Ptx &ptx, Address temporary);

  /// Queues a run. `captured` are the region's captured values, of which only the inputs are read, before it returns.
  void start(ArrayRef<Tensor> captured);
  /// Waits for the earliest run that is not finished. If a check failed,
  /// neither that run nor any that is queued changes the state, and those are dropped.
  std::vector<Tensor> finish();

private:
  struct Launch {
    const LibraryCall *call = nullptr;
    Handle function = nullptr;
    unsigned blocks = 0;
    SmallVector<Address> arguments;
    size_t profile = 0;
  };
  /// What one run needs while it is on its way.
  struct Transfer {
    Transfer(Device &device, const Plan &plan);
    std::byte *host() const { return static_cast<std::byte *>(*pinned->out()); }

    std::shared_ptr<Owned<>> pinned; ///< The inputs, then the outputs.
    Memory staged;
    Owned<> uploaded, finished;
  };

  void enqueueLaunches();
  void capture();

  Device &device;
  Plan layout;
  Profiler *profiler;
  std::vector<Launch> launches;
  bool replays;
  int64_t workspaceBytes = 0;
  Memory memory;
  /// By place.
  std::array<Address, Buffer::Arena + 1> bases{};
  Owned<> graph{device.driver.destroyExecutable};
  bool hasRun = false;
  std::deque<std::unique_ptr<Transfer>> pending, idle;
};

} // namespace gradus::cuda
