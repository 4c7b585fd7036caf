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
    active.emplace(lease.last, std::pair(offset, size));
  }
  return end;
}

/// When a buffer is used. Memory changes hands only at a barrier, since threads are at different launches in between.
struct Life {
  int firstPhase = -1;
  int lastPhase = -1;
  int group = -1;
  int firstLaunch = 0;
  int lastLaunch = 0;
  bool isLocal = true;
};

} // namespace

void allocate(Plan &plan) {
  std::vector<Life> lives(plan.buffers.size());
  bool isSerial =
      llvm::all_of(plan.groups, [](const Group &group) { return group.rowThreads * group.columnThreads == 1; });
  int phase = 0;
  for (auto [number, group] : llvm::enumerate(plan.groups)) {
    phase += group.needsBarrier || isSerial;
    for (auto [position, launch] : llvm::enumerate(group.launches))
      for (auto [slot, buffer] : llvm::zip(plan.launches[launch].stage.slots, plan.launches[launch].buffers)) {
        Life &life = lives[buffer];
        if (life.group < 0)
          life = {phase, phase, static_cast<int>(number), static_cast<int>(position)};
        life.lastPhase = phase;
        life.lastLaunch = position;
        life.isLocal &= life.group == number && slot.isRowLocal && group.launches.size() > 1;
      }
  }
  auto keepToTheEnd = [&](int buffer) {
    lives[buffer].lastPhase = phase;
    lives[buffer].isLocal = false;
  };
  for (const Plan::Copy &copy : plan.copies)
    keepToTheEnd(copy.from);
  for (const Plan::Check &check : plan.checks) {
    keepToTheEnd(check.report);
    lives[check.report].firstPhase = 0;
  }

  std::vector<Lease> shared;
  std::vector<std::vector<Lease>> local(plan.groups.size());
  for (auto [number, buffer, life] : llvm::enumerate(plan.buffers, lives)) {
    if (buffer.place != Buffer::Arena || life.group < 0)
      continue;
    if (!life.isLocal) {
      shared.push_back({static_cast<int>(number), buffer.bytes, life.firstPhase, life.lastPhase});
      continue;
    }
    const Group &group = plan.groups[life.group];
    buffer.place = Buffer::Local;
    buffer.bytesPerPart = buffer.bytes / group.parts;
    local[life.group].push_back(
        {static_cast<int>(number), buffer.bytesPerPart * group.chunk, life.firstLaunch, life.lastLaunch});
  }
  plan.arenaBytes = assignOffsets(std::move(shared), plan);
  for (std::vector<Lease> &leases : local)
    plan.localBytes = std::max(plan.localBytes, assignOffsets(std::move(leases), plan));
}

} // namespace gradus
