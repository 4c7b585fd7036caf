#pragma once

#include "interpreter/Communicator.h"
#include "interpreter/cuda/LibraryCalls.h"

#include <deque>

namespace gradus::cuda {

struct NcclApi : Library {
  static constexpr int Byte = 1, Long = 4, Float = 7, Double = 8;
  static constexpr int Sum = 0;
  static constexpr int InvalidUsage = 5;

  struct UniqueId {
    char bytes[128];
  };

  NcclApi() : Library("NCCL", {"libnccl.so.2"}) {}
  std::string describe(int status) const override;

  /// The cause of a failure, whose status seldom says more than "unhandled cuda error".
  const char *(*getLastError)(Handle) = reinterpret_cast<const char *(*)(Handle)>(find("ncclGetLastError"));
  Function<UniqueId *> getUniqueId{this, "ncclGetUniqueId"};
  Function<Handle *, int, UniqueId, int> initRank{this, "ncclCommInitRank"};
  Function<Handle> destroy{this, "ncclCommDestroy"};
  Function<> groupStart{this, "ncclGroupStart"};
  Function<> groupEnd{this, "ncclGroupEnd"};
  Function<Address, Address, size_t, int, int, Handle, Handle> allReduce{this, "ncclAllReduce"};
  Function<Address, Address, size_t, int, Handle, Handle> allGather{this, "ncclAllGather"};
};

/// Exchanges buckets among the ranks' GPUs, on a stream of its own beside the computation. It has never run on a GPU.
/// Every failure throws a `Diagnostic`.
class Nccl {
public:
  /// All ranks construct it together, having entered their devices.
  Nccl(Device &device, Communicator &ranks);

  std::unique_ptr<LibraryCall> prepare(const Exchange &exchange);

private:
  class Start;
  class Finish;

  Device &device;
  Communicator &ranks;
  NcclApi api;
  Owned<> stream{device.driver.destroyStream};
  Owned<> communicator{api.destroy};
  /// By bucket, which regions share as they run one at a time: that it has arrived.
  std::deque<Owned<>> arrivals;
  /// That the computation has made what a bucket sends.
  Owned<> ready{device.driver.destroyEvent};
};

} // namespace gradus::cuda
