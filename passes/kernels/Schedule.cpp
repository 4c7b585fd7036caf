#include "passes/kernels/Schedule.h"

#include "passes/kernels/Partition.h"
#include "passes/kernels/Replicas.h"

#include <numeric>
#include <set>

namespace gradus {
namespace {

class Scheduler {
public:
  Scheduler(Plan &plan, const Precedence &order, unsigned threads)
      : plan(plan), order(order), alone(partitionEach(plan, threads)) {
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
  }

private:
  struct Access {
    int group;
    bool isWritten;
    int64_t localParts;
    bool operator==(const Access &) const = default;
  };

  /// Places the earliest launch that continues the last group, else the earliest that is due and needs no barrier.
  /// Looking only a little ahead keeps the graph's order, and with it the buffers' lifetimes short.
  int placeNext() {
    constexpr int Lookahead = 12;
    while (!urgent.empty())
      if (int launch = urgent.pop_back_val(); ready.contains(launch) && join(launch))
        return launch;
    // What starts a long chain waits for its turn, or an earlier launch would fall due in the middle of that.
    auto window =
        llvm::make_filter_range(llvm::make_range(ready.begin(), ready.upper_bound(*ready.begin() + Lookahead)),
                                [&](int launch) { return launch == *ready.begin() || !makesLargeMatrices(launch); });
    for (int launch : window)
      if (!awaitsFactor(launch) && join(launch))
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

  /// Whether it makes a batch of matrices that the cache cannot hold, such as attention's scores.
  bool makesLargeMatrices(int launch) const {
    const Stage &stage = plan.launches[launch].stage;
    return stage.tile && stage.isBatched() &&
           stage.slots[stage.stores[0].slot].bytes() / stage.extent(stage.rows[0]) > ChunkBytes &&
           stage.extent(stage.inner) < stage.extent(stage.vector);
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
    return followers.size() == 1 &&
           (waiting[followers[0]] > 1 || conflicts(followers[0], alone[followers[0]], plan.groups.size())) &&
           llvm::any_of(plan.launches[launch].stage.slots, [](const Slot &slot) {
             return slot.isWritten && slot.isRowLocal() && slot.bytes() >= ChunkBytes;
           });
  }

  /// Whether it transforms an image for a product whose other operand is not made yet. Joining the group before would
  /// send the larger, transformed image through memory.
  bool awaitsFactor(int launch) const {
    return plan.launches[launch].stage.transform && isPremature(launch) && waiting[order.after(launch)[0]] > 1;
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
      return std::tuple(entry.isWritten, entry.localParts % group.parts == 0, group.parts, group.rowThreads,
                        group.columnThreads);
    };
    while (!list.empty() && list.back().group != access.group &&
           llvm::is_contained(llvm::map_range(llvm::drop_end(list), traitsOf), traitsOf(list.back())))
      list.pop_back();
    if (!llvm::is_contained(list, access))
      list.push_back(access);
  }

  int record(int launch) {
    const Launch &placed = plan.launches[launch];
    plan.groups.back().launches.push_back(launch);
    for (auto [slot, buffer] : llvm::zip(placed.stage.slots, placed.buffers))
      if (plan.buffers[buffer].place != Buffer::Replica)
        note(accesses[buffer], {static_cast<int>(plan.groups.size()) - 1, slot.isWritten, slot.localParts});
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
        bool isOwn = earlier.group == index;
        const Group &other = isOwn ? group : plan.groups[earlier.group];
        bool areLocal = slot.isLocalIn(group.parts) && earlier.localParts % other.parts == 0;
        if (!(isOwn ? areLocal : (areLocal && group.sharesAlike(other)) || group.threads() * other.threads() == 1))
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
    if (stage.shared().empty() || first.shared().empty() || first.kind == Stage::Pack || last.columnThreads > 1 ||
        own.columnThreads > 1 || own.rowThreads > last.rowThreads || !(sharesRows(launch) || leadsBackToRows(launch)))
      return std::nullopt;
    for (ArrayRef<int> variables : {stage.shared().take_front(), stage.shared()})
      if (int64_t parts = std::gcd(last.parts, stage.extent(variables)); canJoinWith(launch, parts))
        return parts;
    return std::nullopt;
  }

  bool canJoinWith(int launch, int64_t parts) const {
    const Group &last = plan.groups.back(), &own = alone[launch];
    Group joined{.parts = parts, .rowThreads = last.rowThreads};
    // The threads' shares must stay as they were, for they have been checked against the earlier groups.
    bool keepsShares = joined.parts == last.parts || joined.parts % last.rowThreads == 0;
    return keepsShares &&
           balance(joined.parts, last.rowThreads) * last.rowThreads >=
               0.9 * balance(own.parts, own.rowThreads) * own.rowThreads &&
           !conflicts(launch, joined, plan.groups.size() - 1);
  }

  /// Joining gains something only if the launch goes over rows that the last group has just touched.
  bool sharesRows(int launch) const {
    const Launch &next = plan.launches[launch];
    for (auto [slot, buffer] : llvm::zip(next.stage.slots, next.buffers))
      if (auto found = accesses.find(buffer); slot.isRowLocal() && found != accesses.end())
        if (found->second.back().group + 1 == plan.groups.size() && found->second.back().localParts > 1)
          return true;
    return false;
  }

  /// Or if it stands between the group and a launch that does.
  bool leadsBackToRows(int launch) const {
    ArrayRef<int> followers = order.after(launch);
    return !plan.launches[launch].stage.tile && followers.size() == 1 && sharesRows(followers[0]);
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
  bool hasPendingCheck = false;
  bool isStateChanged = false;
};

} // namespace

void schedule(Plan &plan, const Precedence &order, unsigned threads) { Scheduler(plan, order, threads).run(); }

} // namespace gradus
