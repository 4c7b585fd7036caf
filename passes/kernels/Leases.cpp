#include "passes/kernels/Leases.h"

#include <map>
#include <set>

namespace gradus {
namespace {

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

} // namespace

int64_t assignOffsets(std::vector<Lease> leases, function_ref<void(int, int64_t)> assign) {
  llvm::stable_sort(
      leases, [](const Lease &a, const Lease &b) { return std::pair(a.first, b.bytes) < std::pair(b.first, a.bytes); });
  Heap heap;
  std::multimap<int, std::pair<int64_t, int64_t>> active; // Last time to offset and size.
  for (const Lease &lease : leases) {
    for (; !active.empty() && active.begin()->first < lease.first; active.erase(active.begin()))
      heap.release(active.begin()->second.first, active.begin()->second.second);
    int64_t offset = heap.take(lease.bytes);
    assign(lease.buffer, offset);
    active.emplace(lease.last, std::pair(offset, lease.bytes));
  }
  return heap.size();
}

} // namespace gradus
