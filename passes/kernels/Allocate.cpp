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
  // Those of the first use.
  const Group *group = nullptr;
  const Strip *strip = nullptr;
  Interval phases;
  Interval launches;
  /// The same, widened to whole strips that take several steps; and then to whole groups that take several chunks.
  Interval strips;
  Interval rounds;
  bool staysWithThread = true;
  bool staysInGroup = true;
  bool staysInStrip = true;

  /// `now` has the times of one launch.
  void addUse(const Life &now, const Slot &slot) {
    if (!group)
      *this = now;
    for (Interval Life::*times : {&Life::phases, &Life::launches, &Life::strips, &Life::rounds})
      (this->*times).high = (now.*times).high;
    bool isAlone = now.group->threads() * group->threads() == 1, isLocal = slot.isLocalIn(now.group->parts);
    staysWithThread &= isAlone || (isLocal && now.group->sharesAlike(*group));
    staysInGroup &= group == now.group && isLocal;
    staysInStrip &= strip == now.strip && slot.isLocalIn(group->parts * strip->pieces);
  }
};

std::vector<Life> findLives(const Plan &plan) {
  std::vector<Life> lives(plan.buffers.size());
  int64_t phase = 0, time = 0;
  auto next = [&](size_t count) { return Interval{time, time + static_cast<int64_t>(count) - 1}; };
  for (const Group &group : plan.groups) {
    phase += group.needsBarrier;
    Interval ofGroup = next(group.launches.size());
    for (const Strip &strip : group.strips) {
      Interval ofStrip = next(strip.count);
      for (int launch : group.launchesOf(strip)) {
        Life now{&group, &strip, {phase, phase}, next(1), strip.pieces > 1 ? ofStrip : next(1)};
        now.rounds = group.chunk < group.share() ? ofGroup : now.strips;
        for (auto [slot, buffer] : llvm::zip(plan.launches[launch].stage.slots, plan.launches[launch].buffers))
          lives[buffer].addUse(now, slot);
        ++time;
      }
    }
  }
  auto keepToTheEnd = [&](int buffer) {
    lives[buffer].phases.high = phase;
    lives[buffer].staysWithThread = false;
  };
  for (const Plan::Copy &copy : plan.copies)
    keepToTheEnd(copy.from);
  for (const Plan::Check &check : plan.checks) {
    keepToTheEnd(check.report);
    lives[check.report].phases.low = 0;
  }
  return lives;
}

} // namespace

void allocate(Plan &plan) {
  std::vector<Lease> shared, own;
  std::vector<Life> lives = findLives(plan);
  for (auto [index, buffer, life] : llvm::enumerate(plan.buffers, lives)) {
    auto lease = [number = static_cast<int>(index)](int64_t bytes, Interval times) {
      return Lease{number, bytes, static_cast<int>(times.low), static_cast<int>(times.high)};
    };
    if (buffer.place == Buffer::Replica)
      own.push_back(lease(buffer.bytes, life.rounds));
    if (buffer.place != Buffer::Arena || buffer.isInMessage || !life.group)
      continue;
    const Group &group = *life.group;
    if (!life.staysWithThread) {
      shared.push_back(lease(buffer.bytes, life.phases));
    } else if (life.staysInStrip && life.strip->pieces > 1) {
      buffer.place = Buffer::Piece;
      own.push_back(lease(buffer.bytes / group.parts / life.strip->pieces * life.strip->step, life.launches));
    } else if (life.staysInGroup) {
      buffer.place = Buffer::Chunk;
      own.push_back(lease(buffer.bytes / group.parts * group.chunk, life.strips));
    } else {
      buffer.place = Buffer::Share;
      int64_t bytes = group.threads() == 1 ? buffer.bytes : buffer.bytes / group.parts * group.share();
      own.push_back(lease(bytes, life.rounds));
    }
  }
  plan.arenaBytes = place(std::move(shared), plan);
  plan.localBytes = place(std::move(own), plan);
}

} // namespace gradus
