#include "passes/kernels/Allocate.h"

#include "passes/kernels/Leases.h"

namespace gradus {
namespace {

int64_t place(std::vector<Lease> leases, Plan &plan) {
  for (Lease &lease : leases) {
    plan.buffers[lease.buffer].heldBytes = lease.bytes;
    lease.bytes = inOddLines(lease.bytes);
  }
  return assignOffsets(std::move(leases), [&](int buffer, int64_t offset) { plan.buffers[buffer].offset = offset; });
}

/// When a buffer is used. The arena changes hands only at a barrier, since threads are at different launches in
/// between, and so counts time in phases. A thread's own scratch counts it in launches.
struct Life {
  const Group *group = nullptr; ///< The first.
  int firstPhase = 0;
  int lastPhase = 0;
  int firstLaunch = 0;
  int lastLaunch = 0;
  /// The same, widened to a whole group where that runs its launches again for each chunk.
  int firstRound = 0;
  int lastRound = 0;
  bool staysWithThread = true;
  bool staysInGroup = true;
};

std::vector<Life> findLives(const Plan &plan) {
  std::vector<Life> lives(plan.buffers.size());
  int phase = 0, time = 0;
  for (const Group &group : plan.groups) {
    phase += group.needsBarrier;
    int groupStart = time, groupEnd = time + group.launches.size() - 1;
    bool repeats = group.chunk < group.share();
    for (int launch : group.launches) {
      for (auto [slot, buffer] : llvm::zip(plan.launches[launch].stage.slots, plan.launches[launch].buffers)) {
        Life &life = lives[buffer];
        if (!life.group)
          life = {.group = &group, .firstPhase = phase, .firstLaunch = time, .firstRound = repeats ? groupStart : time};
        life.lastPhase = phase;
        life.lastLaunch = time;
        life.lastRound = repeats ? groupEnd : time;
        bool isAlone = group.threads() * life.group->threads() == 1;
        life.staysWithThread &= isAlone || (slot.isRowLocal && group.sharesAlike(*life.group));
        life.staysInGroup &= life.group == &group && slot.isRowLocal && group.isAligned;
      }
      ++time;
    }
  }
  auto keepToTheEnd = [&](int buffer) {
    lives[buffer].lastPhase = phase;
    lives[buffer].staysWithThread = false;
  };
  for (const Plan::Copy &copy : plan.copies)
    keepToTheEnd(copy.from);
  for (const Plan::Check &check : plan.checks) {
    keepToTheEnd(check.report);
    lives[check.report].firstPhase = 0;
  }
  return lives;
}

} // namespace

void allocate(Plan &plan) {
  std::vector<Lease> shared, own;
  std::vector<Life> lives = findLives(plan);
  for (auto [index, buffer, life] : llvm::enumerate(plan.buffers, lives)) {
    int number = index;
    if (buffer.place == Buffer::Replica)
      own.push_back({number, buffer.bytes, life.firstRound, life.lastRound});
    if (buffer.place != Buffer::Arena || buffer.isInMessage || !life.group)
      continue;
    const Group &group = *life.group;
    if (!life.staysWithThread) {
      shared.push_back({number, buffer.bytes, life.firstPhase, life.lastPhase});
    } else if (life.staysInGroup) {
      buffer.place = Buffer::Chunk;
      own.push_back({number, buffer.bytes / group.parts * group.chunk, life.firstLaunch, life.lastLaunch});
    } else {
      buffer.place = Buffer::Share;
      int64_t bytes = group.threads() == 1 ? buffer.bytes : buffer.bytes / group.parts * group.share();
      own.push_back({number, bytes, life.firstRound, life.lastRound});
    }
  }
  plan.arenaBytes = place(std::move(shared), plan);
  plan.localBytes = place(std::move(own), plan);
}

} // namespace gradus
