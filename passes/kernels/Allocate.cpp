#include "passes/kernels/Allocate.h"

#include "llvm/Support/MathExtras.h"

#include <map>
#include <set>

namespace gradus {
namespace {

/// From the time `first` through the time `last`.
struct Lease {
  int buffer;
  int64_t bytes;
  int first;
  int last;
};

/// Hands out ranges of bytes by best fit.
class Heap {
public:
  int64_t size() const { return end; }

  int64_t take(int64_t bytes) {
    auto fitting = holesBySize.lower_bound({bytes, 0});
    auto hole = fitting != holesBySize.end() ? holes.find(fitting->second) : holes.end();
    if (hole == holes.end() && !holes.empty() && holes.rbegin()->first + holes.rbegin()->second == end)
      --hole;
    auto [offset, available] = hole == holes.end() ? Hole(end, 0) : remove(hole);
    if (available > bytes)
      add({offset + bytes, available - bytes});
    end = std::max(end, offset + bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (auto after = holes.find(offset + bytes); after != holes.end())
      bytes += remove(after).second;
    auto before = holes.lower_bound(offset);
    if (before != holes.begin() && std::prev(before)->first + std::prev(before)->second == offset) {
      Hole joined = remove(std::prev(before));
      return add({joined.first, joined.second + bytes});
    }
    add({offset, bytes});
  }

private:
  /// Its offset and its size.
  using Hole = std::pair<int64_t, int64_t>;

  void add(Hole hole) {
    holes.insert(hole);
    holesBySize.emplace(hole.second, hole.first);
  }

  Hole remove(std::map<int64_t, int64_t>::iterator place) {
    Hole hole = *place;
    holes.erase(place);
    holesBySize.erase({hole.second, hole.first});
    return hole;
  }

  std::map<int64_t, int64_t> holes;
  std::set<std::pair<int64_t, int64_t>> holesBySize;
  int64_t end = 0;
};

/// Goes in order of time. Gives the bytes needed in all.
int64_t assignOffsets(std::vector<Lease> leases, Plan &plan) {
  llvm::stable_sort(
      leases, [](const Lease &a, const Lease &b) { return std::pair(a.first, b.bytes) < std::pair(b.first, a.bytes); });
  Heap heap;
  std::multimap<int, std::pair<int64_t, int64_t>> active; // Last time to offset and size.
  for (const Lease &lease : leases) {
    for (; !active.empty() && active.begin()->first < lease.first; active.erase(active.begin()))
      heap.release(active.begin()->second.first, active.begin()->second.second);
    // An odd number of lines, so that buffers that are streamed together do not share cache sets.
    int64_t size = (llvm::divideCeil(lease.bytes, CacheLine) | 1) * CacheLine;
    plan.buffers[lease.buffer].offset = heap.take(size);
    plan.buffers[lease.buffer].heldBytes = lease.bytes;
    active.emplace(lease.last, std::pair(plan.buffers[lease.buffer].offset, size));
  }
  return heap.size();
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
  plan.arenaBytes = assignOffsets(std::move(shared), plan);
  plan.localBytes = assignOffsets(std::move(own), plan);
}

} // namespace gradus
