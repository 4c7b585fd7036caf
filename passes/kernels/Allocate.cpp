#include "passes/kernels/Allocate.h"

#include "llvm/Support/MathExtras.h"

#include <map>

namespace gradus {
namespace {

/// From the time `first` through the time `last`.
struct Lease {
  int buffer;
  int64_t bytes;
  int first;
  int last;
};

/// Best fit, in order of time. Gives the bytes needed in all.
int64_t assignOffsets(std::vector<Lease> leases, Plan &plan) {

  llvm::stable_sort(
      leases, [](const Lease &a, const Lease &b) { return std::pair(a.first, b.bytes) < std::pair(b.first, a.bytes); });
  std::map<int64_t, int64_t> holes;                       // Offset to size.
  std::multimap<int, std::pair<int64_t, int64_t>> active; // Last time to offset and size.
  int64_t end = 0;
  auto release = [&](int64_t offset, int64_t size) {
    auto after = holes.lower_bound(offset);
    if (after != holes.end() && after->first == offset + size) {
      size += after->second;
      after = holes.erase(after);
    }
    if (after != holes.begin() && std::prev(after)->first + std::prev(after)->second == offset)
      std::prev(after)->second += size;
    else
      holes[offset] = size;
  };
  for (const Lease &lease : leases) {
    for (; !active.empty() && active.begin()->first < lease.first; active.erase(active.begin()))
      release(active.begin()->second.first, active.begin()->second.second);
    // An odd number of lines, so that buffers that are streamed together do not share cache sets.
    int64_t size = (llvm::divideCeil(lease.bytes, CacheLine) | 1) * CacheLine;
    auto best = holes.end();
    for (auto hole = holes.begin(); hole != holes.end(); ++hole)
      if (hole->second >= size && (best == holes.end() || hole->second < best->second))
        best = hole;
    if (best == holes.end() && !holes.empty() && holes.rbegin()->first + holes.rbegin()->second == end)
      --best;
    int64_t offset = end;
    if (best != holes.end()) {
      offset = best->first;
      if (best->second > size)
        holes[offset + size] = best->second - size;
      holes.erase(best);
    }
    end = std::max(end, offset + size);
    plan.buffers[lease.buffer].offset = offset;
    plan.buffers[lease.buffer].heldBytes = lease.bytes;
    active.emplace(lease.last, std::pair(offset, size));
  }
  return end;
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
    if (buffer.place != Buffer::Arena || !life.group)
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
  plan.arenaBytes = assignOffsets(std::move(shared), plan);
  plan.localBytes = assignOffsets(std::move(own), plan);
}

} // namespace gradus
