#include "passes/kernels/Schedule.h"

#include "passes/kernels/Replicas.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <numeric>
#include <set>

namespace gradus {
namespace {

/// What a chunk may touch of the buffers that are cut into parts: a quarter or so of a second-level cache.
constexpr int64_t ChunkBytes = 256 << 10;
/// The rows over which a product spreads the cost of reading or packing its other operand.
constexpr int64_t MinProductRows = 128;

double balance(int64_t parts, unsigned threads) { return 1.0 * parts / llvm::alignTo(parts, threads); }

const Slot &factorOf(const Stage &product) {
  return product.slots[product.loadUnder(product.accumulators[0].factor)->source];
}

int64_t rowLocalBytes(const Stage &stage) {
  // A part of a concatenation touches only some of its slot.
  double points = 1.0 * stage.rowCount() * stage.extent(stage.unrolled) * stage.extent(stage.inner) *
                  stage.extent(stage.panels) * (stage.hasColumns() ? stage.extent(stage.vector) : 1);
  int64_t bytes = 0;
  for (const Slot &slot : stage.slots)
    bytes += slot.isRowLocal ? static_cast<int64_t>(std::min<double>(slot.span, points)) * byteSize(slot.dtype) : 0;
  return bytes;
}

/// The fewest of so many parts that are worth a call.
int64_t leastChunk(const Stage &stage, int64_t parts) {
  if (stage.leading() >= 0 && (stage.rows.empty() || stage.transposed == stage.leading()))
    return llvm::divideCeil(4 * stage.lanes * parts, stage.extent(stage.leading()));
  if (!stage.tile || stage.rows.empty() || factorOf(stage).isRowLocal)
    return 1;
  return llvm::divideCeil((factorOf(stage).bytes() > ChunkBytes ? 4 : 1) * MinProductRows * parts, stage.rowCount());
}

/// Whether threads should share out a product's columns, which keeps each thread with its part of a large weight.
bool prefersColumns(const Stage &stage, int readersOfFactor) {
  if (!stage.tile)
    return false;
  const Slot &term = stage.slots[stage.exprs[stage.accumulators[0].term].source];
  const Slot &factor = factorOf(stage);
  const Index &stored = stage.stores[0].index;
  if (!stage.panels.empty() && stored.factorOf(stage.panels[0]) > stored.factorOf(stage.rows[0]))
    return true;
  // Every core's cache can hold a small recurrent weight, and the steps then need no barrier.
  constexpr int64_t MaxResidentBytes = 3 * ChunkBytes, MinRows = 8;
  if (readersOfFactor > 2 && factor.bytes() <= MaxResidentBytes && stage.rowCount() >= MinRows)
    return false;
  return !factor.isRowLocal && factor.bytes() > std::max(term.bytes(), ChunkBytes / 4);
}

/// The best way for a stage to run alone.
Group partition(const Stage &stage, unsigned available, int readersOfFactor) {
  unsigned threads = stage.usefulThreads(available);
  if (stage.leading() < 0)
    return {};
  if (stage.rows.empty())
    return {.parts = stage.columnCount(),
            .rowThreads = static_cast<unsigned>(
                std::min<int64_t>(threads, llvm::divideCeil(stage.columnCount(), stage.columnStep())))};
  int64_t columns = llvm::divideCeil(stage.columnCount(), stage.columnStep());
  Group best;
  double bestScore = 0;
  for (unsigned across = 1; across <= std::min<int64_t>(threads, columns); ++across) {
    auto down = static_cast<unsigned>(std::min<int64_t>(threads / across, stage.rowCount()));
    double leaning = std::pow(across, prefersColumns(stage, readersOfFactor) ? 0.2 : -0.2);
    double score = leaning * down * balance(stage.rowCount(), down) * across * balance(columns, across);
    if (score > bestScore) {
      bestScore = score;
      best = {.parts = stage.rowCount(), .rowThreads = down, .columnThreads = across};
    }
  }
  int64_t leading = stage.extent(stage.leading());
  if (balance(leading, best.rowThreads) >= 0.9 * balance(best.parts, best.rowThreads))
    best.parts = leading;
  best.isAligned = best.parts == leading;
  return best;
}

class Scheduler {
public:
  Scheduler(Plan &plan, const Precedence &order, unsigned threads) : plan(plan), order(order) {
    llvm::DenseMap<const Value *, int> readers;
    for (const Launch &launch : plan.launches)
      if (launch.stage.tile && launch.stage.kind != Stage::Pack)
        ++readers[factorOf(launch.stage).value];
    for (const Launch &launch : plan.launches)
      alone.push_back(partition(launch.stage, threads, launch.stage.tile ? readers[factorOf(launch.stage).value] : 0));
    replicateCheapMaps(plan, alone);
    usersLeft.resize(plan.buffers.size());
    for (const Launch &launch : plan.launches)
      for (int buffer : launch.buffers)
        ++usersLeft[buffer];
  }

  void run() {
    SmallVector<int> idle;
    auto release = [&](int launch) {
      if (plan.launches[launch].isIdle())
        return idle.push_back(launch);
      ready.insert(launch);
      if (savesMemory(launch))
        urgent.push_back(launch);
    };
    for (int launch = 0; launch < plan.launches.size(); ++launch)
      if (waiting.emplace_back(order.before(launch).size()) == 0)
        release(launch);
    while (!ready.empty() || !idle.empty()) {
      int launch = idle.empty() ? placeNext() : idle.pop_back_val();
      ready.erase(launch);
      for (int buffer : plan.launches[launch].buffers)
        --usersLeft[buffer];
      for (int follower : order.after(launch))
        if (--waiting[follower] == 0)
          release(follower);
    }
    for (Group &group : plan.groups)
      group.chunk = chunkOf(group);
  }

private:
  struct Access {
    int group;
    bool isWritten;
    bool isRowLocal;
    bool operator==(const Access &) const = default;
  };

  /// Places the earliest launch that continues the last group, else the earliest that is due and needs no barrier.
  /// Looking only a little ahead keeps the graph's order, and with it the buffers' lifetimes short.
  int placeNext() {
    constexpr int Lookahead = 12;
    while (!urgent.empty())
      if (int launch = urgent.pop_back_val(); ready.contains(launch) && join(launch))
        return launch;
    auto window = llvm::make_range(ready.begin(), ready.upper_bound(*ready.begin() + Lookahead));
    for (int launch : window)
      if (join(launch))
        return launch;
    auto free = llvm::find_if(window, [&](int launch) {
      return !isPremature(launch) && !conflicts(launch, alone[launch], plan.groups.size());
    });
    int launch = free == window.end() ? *ready.begin() : *free;
    Group &group = plan.groups.emplace_back(alone[launch]);
    if (free == window.end()) {
      group.needsBarrier = true;
      accesses.clear();
      hasPendingCheck = false;
    }
    group.isGuarded = !isStateChanged && changesState(launch);
    return record(launch);
  }

  bool join(int launch) {
    std::optional<int64_t> parts = partsIfJoined(launch);
    if (parts) {
      plan.groups.back().parts = *parts;
      record(launch);
    }
    return parts.has_value();
  }

  /// Whether it is the last to read far more than it writes, as the search for a maximum's place is.
  bool savesMemory(int launch) const {
    double written = 0, freed = 0;
    for (auto [slot, buffer] : llvm::zip(plan.launches[launch].stage.slots, plan.launches[launch].buffers))
      if (slot.isWritten)
        written += slot.bytes();
      else if (usersLeft[buffer] == 1 && plan.buffers[buffer].place == Buffer::Arena)
        freed += slot.bytes();
    return freed > 2 * written;
  }

  /// Whether a large result would leave the cache before its only reader can run.
  bool isPremature(int launch) const {
    ArrayRef<int> followers = order.after(launch);
    return followers.size() == 1 && waiting[followers[0]] > 1 &&
           llvm::any_of(plan.launches[launch].stage.slots, [](const Slot &slot) {
             return slot.isWritten && slot.isRowLocal && slot.bytes() >= ChunkBytes;
           });
  }

  bool changesState(int launch) const {
    return llvm::any_of(llvm::zip(plan.launches[launch].stage.slots, plan.launches[launch].buffers), [&](auto pair) {
      return std::get<0>(pair).isWritten && plan.buffers[std::get<1>(pair)].place == Buffer::Captured;
    });
  }

  /// One entry stands for all the launches and finished groups that touch a buffer alike, which keeps the list short.
  void note(SmallVector<Access> &list, Access access) const {
    auto traitsOf = [&](const Access &entry) {
      const Group &group = plan.groups[entry.group];
      return std::tuple(entry.isWritten, entry.isRowLocal, group.parts, group.rowThreads, group.columnThreads,
                        group.isAligned);
    };
    while (!list.empty() && list.back().group != access.group &&
           llvm::is_contained(llvm::map_range(llvm::drop_end(list), traitsOf), traitsOf(list.back())))
      list.pop_back();
    if (!llvm::is_contained(list, access))
      list.push_back(access);
  }

  int record(int launch) {
    const Launch &placed = plan.launches[launch];
    mostLocalBytes = std::max(plan.groups.back().launches.empty() ? 0 : mostLocalBytes, rowLocalBytes(placed.stage));
    plan.groups.back().launches.push_back(launch);
    for (auto [slot, buffer] : llvm::zip(placed.stage.slots, placed.buffers))
      if (plan.buffers[buffer].place != Buffer::Replica)
        note(accesses[buffer], {static_cast<int>(plan.groups.size()) - 1, slot.isWritten, slot.isRowLocal});
    hasPendingCheck |= placed.stage.kind == Stage::Check;
    isStateChanged |= changesState(launch);
    return launch;
  }

  /// Whether a launch, as a member of `group` at position `index`, needs a barrier first.
  bool conflicts(int launch, const Group &group, size_t index) const {
    const Launch &next = plan.launches[launch];
    if (hasPendingCheck && changesState(launch))
      return true;
    for (auto [slot, buffer] : llvm::zip(next.stage.slots, next.buffers)) {
      auto found = accesses.find(buffer);
      for (Access earlier : found == accesses.end() ? ArrayRef<Access>() : found->second) {
        if (!slot.isWritten && !earlier.isWritten)
          continue;
        const Group &other = plan.groups[earlier.group];
        bool areLocal = slot.isRowLocal && earlier.isRowLocal;
        bool isSafe = earlier.group == index
                          ? areLocal || group.parts == 1
                          : (areLocal && group.sharesAlike(other)) || group.threads() * other.threads() == 1;
        if (!isSafe)
          return true;
      }
    }
    return false;
  }

  /// The parts that the last group would have with this launch in it, if that is safe and keeps the threads as busy.
  std::optional<int64_t> partsIfJoined(int launch) const {
    if (plan.groups.empty() || (!isStateChanged && changesState(launch)))
      return std::nullopt;
    const Group &last = plan.groups.back(), &own = alone[launch];
    const Stage &stage = plan.launches[launch].stage, &first = plan.launches[last.launches[0]].stage;
    if (stage.leading() < 0 || first.leading() < 0 || first.kind == Stage::Pack || !last.isAligned ||
        last.columnThreads > 1 || own.columnThreads > 1 || own.rowThreads > last.rowThreads ||
        !(sharesRows(launch) || leadsBackToRows(launch)))
      return std::nullopt;
    Group joined{.parts = std::gcd(last.parts, stage.extent(stage.leading())), .rowThreads = last.rowThreads};
    // The threads' shares must stay as they were, for they have been checked against the earlier groups.
    bool keepsShares = joined.parts == last.parts || joined.parts % last.rowThreads == 0;
    // Nor may fewer parts, or a launch that needs many at once, drive the others out of the cache.
    double partBytes = 1.0 * mostLocalBytes / joined.parts;
    int64_t least = std::min(leastChunk(stage, joined.parts), joined.share());
    bool isTooCoarse =
        (joined.parts < last.parts && partBytes > 3 * ChunkBytes) || (least > 1 && least * partBytes > 16 * ChunkBytes);
    if (!keepsShares || isTooCoarse ||
        balance(joined.parts, last.rowThreads) * last.rowThreads <
            0.9 * balance(own.parts, own.rowThreads) * own.rowThreads ||
        conflicts(launch, joined, plan.groups.size() - 1))
      return std::nullopt;
    return joined.parts;
  }

  /// Joining gains something only if the launch goes over rows that the last group has just touched.
  bool sharesRows(int launch) const {
    const Launch &next = plan.launches[launch];
    for (auto [slot, buffer] : llvm::zip(next.stage.slots, next.buffers))
      if (auto found = accesses.find(buffer); slot.isRowLocal && found != accesses.end())
        if (found->second.back().group + 1 == plan.groups.size() && found->second.back().isRowLocal)
          return true;
    return false;
  }

  /// Or if it stands between the group and a launch that does.
  bool leadsBackToRows(int launch) const {
    ArrayRef<int> followers = order.after(launch);
    return !plan.launches[launch].stage.tile && followers.size() == 1 && sharesRows(followers[0]);
  }

  int64_t chunkOf(const Group &group) const {
    int64_t share = group.share(), most = share, least = 1;
    // Without a product, a chunk can be small enough for the first-level cache, and for the processor to fetch the next
    // one while it works on this.
    bool hasProduct =
        llvm::any_of(group.launches, [&](int launch) { return plan.launches[launch].stage.tile.has_value(); });
    int64_t chunkBytes = hasProduct ? ChunkBytes : ChunkBytes / 16;
    for (int launch : group.launches) {
      const Stage &stage = plan.launches[launch].stage;
      int64_t streamed = rowLocalBytes(stage);
      if (stage.tile && stage.kind != Stage::Pack && group.launches.size() == 1) {
        // Alone, a product is cut only so that its first operand stays in the cache from one panel to the next.
        bool isReread = stage.columnCount() > group.columnThreads;
        streamed = isReread ? stage.slots[stage.exprs[stage.accumulators[0].term].source].bytes() : 0;
      } else if (group.launches.size() == 1) {
        streamed = 0;
      }
      most = std::min(most, chunkBytes / std::max<int64_t>(streamed / group.parts, 1));
      least = std::max(least, leastChunk(stage, group.parts));
    }
    return llvm::divideCeil(share, llvm::divideCeil(share, std::max(most, least)));
  }

  Plan &plan;
  const Precedence &order;
  std::vector<Group> alone;
  /// For each launch, how many must still come before it.
  std::vector<size_t> waiting;
  std::set<int> ready;
  /// Since the last barrier, by buffer.
  llvm::DenseMap<int, SmallVector<Access>> accesses;
  /// For each buffer, the launches that use it and are not placed yet.
  std::vector<int> usersLeft;
  /// Those that have just become ready, and are tried first however late they come in the graph.
  SmallVector<int> urgent;
  /// The most row-local bytes that one launch of the last group touches.
  int64_t mostLocalBytes = 0;
  bool hasPendingCheck = false;
  bool isStateChanged = false;
};

} // namespace

void schedule(Plan &plan, const Precedence &order, unsigned threads) { Scheduler(plan, order, threads).run(); }

} // namespace gradus
