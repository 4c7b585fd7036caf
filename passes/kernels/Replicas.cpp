#include "passes/kernels/Replicas.h"

#include "passes/kernels/Partition.h"

namespace gradus {
namespace {

struct Users {
  int writers = 0;
  bool isReadAcrossColumns = false;
  bool isCopied = false;
};

} // namespace

void replicateCheapMaps(Plan &plan, llvm::MutableArrayRef<Group> alone) {
  constexpr int64_t MaxBytes = 256 << 10;
  constexpr double MaxCycles = 30000;
  std::vector<Users> users(plan.buffers.size());
  unsigned threads = 1;
  for (auto [launch, group] : llvm::zip(plan.launches, alone)) {
    threads = std::max(threads, group.threads());
    bool takesEveryRow = group.threads() > 1 && (group.rowThreads == 1 || takesPartsOfWeight(launch.stage));
    for (auto [slot, buffer] : llvm::zip(launch.stage.slots, launch.buffers)) {
      users[buffer].writers += slot.isWritten;
      users[buffer].isReadAcrossColumns |= !slot.isWritten && takesEveryRow;
    }
  }
  for (const Plan::Copy &copy : plan.copies)
    users[copy.from].isCopied = true;

  for (auto [launch, group] : llvm::zip(plan.launches, alone)) {
    const Stage &stage = launch.stage;
    bool isPossible = stage.kind == Stage::Map && stage.cycles <= MaxCycles, isUseful = false;
    for (auto [slot, number] : llvm::zip(stage.slots, launch.buffers)) {
      const Buffer &buffer = plan.buffers[number];
      isPossible &= slot.isWritten ? buffer.place == Buffer::Arena && !buffer.isInMessage && buffer.bytes <= MaxBytes &&
                                         users[number].writers == 1 && !users[number].isCopied
                                   : buffer.place == Buffer::Captured;
      isUseful |= slot.isWritten && users[number].isReadAcrossColumns;
    }
    if (!isPossible || !isUseful)
      continue;
    group = {.columnThreads = threads, .isReplicated = true};
    for (auto [slot, buffer] : llvm::zip(stage.slots, launch.buffers))
      if (slot.isWritten)
        plan.buffers[buffer].place = Buffer::Replica;
  }
}

} // namespace gradus
