// NCCL among the processes of one machine, through a shared file. It has its own declarations, since not every toolkit
// has NCCL's header.

#include "test/interpreter/cuda/stand-in/StandIn.h"

#include <atomic>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.

using namespace standin;

namespace {

enum Result : int { Success = 0, CudaError = 1, InvalidUsage = 5 };
enum DataType : int { Uint8 = 1, Int64 = 4, Float32 = 7, Float64 = 8 };
constexpr int MaxRanks = 8, Sum = 0;
constexpr size_t SlotBytes = 1 << 16;

struct Call {
  bool isGather;
  DataType type;
  size_t count;

  bool operator==(const Call &) const = default;
  size_t bytes() const { return count * (type == Uint8 ? 1 : type == Float32 ? 4 : 8); }
};

struct Meeting {
  std::atomic<int64_t> arrivals;
  int devices[MaxRanks];
  Call calls[MaxRanks];
  alignas(8) char slots[MaxRanks][SlotBytes];
};

struct Communicator {
  Meeting &meeting;
  int size;
  int rank;
  int64_t rounds = 0;

  void meet() {
    ++meeting.arrivals;
    for (++rounds; meeting.arrivals < rounds * size;)
      usleep(20);
  }

  template <class T> void addSlots(char *to, size_t bytes) const {
    for (size_t index = 0; index < bytes / sizeof(T); ++index) {
      T total = 0;
      for (int other = 0; other < size; ++other)
        total += reinterpret_cast<const T *>(meeting.slots[other])[index];
      reinterpret_cast<T *>(to)[index] = total;
    }
  }

  void carryOut(Call call, const char *from, char *to) {
    for (size_t done = 0; done < call.bytes(); done += SlotBytes) {
      size_t bytes = std::min(SlotBytes, call.bytes() - done);
      meeting.calls[rank] = call;
      std::memcpy(meeting.slots[rank], from + done, bytes);
      meet();
      for (int other = 0; other < size; ++other) {
        require(meeting.calls[other] == call, "all ranks make the same collective calls in the same order");
        if (call.isGather)
          std::memcpy(to + other * call.bytes() + done, meeting.slots[other], bytes);
      }
      if (!call.isGather && call.type == Int64)
        addSlots<uint64_t>(to + done, bytes);
      else if (!call.isGather)
        call.type == Float32 ? addSlots<float>(to + done, bytes) : addSlots<double>(to + done, bytes);
      meet();
    }
  }
};

int openGroups = 0;

Result submit(Call call, const void *from, void *to, Communicator *communicator, CUstream stream) {
  requireOnDevice(from, call.bytes());
  requireOnDevice(to, call.bytes() * (call.isGather ? communicator->size : 1));
  trace(call.isGather ? "all-gather" : "all-reduce");
  enqueue(stream, [=] { communicator->carryOut(call, static_cast<const char *>(from), static_cast<char *>(to)); });
  return Success;
}

} // namespace

extern "C" {

struct ncclUniqueId {
  char path[128];
};

const char *ncclGetErrorString(Result) { return "the stand-in refuses"; }
const char *ncclGetLastError(Communicator *) { return "as the test asked"; }

Result ncclGetUniqueId(ncclUniqueId *id) {
  int file = memfd_create("nccl", 0);
  require(ftruncate(file, sizeof(Meeting)) == 0, "the stand-in has memory");
  std::snprintf(id->path, sizeof id->path, "/proc/%d/fd/%d", getpid(), file);
  return Success;
}

Result ncclCommInitRank(Communicator **result, int size, ncclUniqueId id, int rank) {
  if (!setting("NCCL", 1))
    return CudaError;
  void *shared = mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, open(id.path, O_RDWR), 0);
  require(shared != MAP_FAILED && rank < size && size <= MaxRanks, "all ranks have the one unique id");
  Communicator joined{*static_cast<Meeting *>(shared), size, rank};
  joined.meeting.devices[rank] = currentDevice();
  joined.meet();
  for (int other = 0; other < size; ++other)
    if (other != rank && joined.meeting.devices[other] == currentDevice())
      return InvalidUsage;
  *result = new Communicator(joined);
  return Success;
}

Result ncclCommDestroy(Communicator *communicator) {
  delete communicator;
  return Success;
}

Result ncclGroupStart() {
  ++openGroups;
  return Success;
}

Result ncclGroupEnd() {
  require(openGroups-- > 0, "a group ends after it has started");
  trace("bucket");
  return Success;
}

Result ncclAllReduce(const void *from, void *to, size_t count, DataType type, int operation, Communicator *communicator,
                     CUstream stream) {
  require(operation == Sum && type != Uint8, "the stand-in knows the reduction");
  return submit({false, type, count}, from, to, communicator, stream);
}

Result ncclAllGather(const void *from, void *to, size_t count, DataType type, Communicator *communicator,
                     CUstream stream) {
  return submit({true, type, count}, from, to, communicator, stream);
}
}

// NOLINTEND(readability-identifier-naming)
