#pragma once

#include "interpreter/runtime/Team.h"
#include "ir/Support.h"

#include <mutex>

namespace gradus {

/// The runtime's team, for several callers. Its threads start at the first call that needs them.
class Team {
public:
  explicit Team(unsigned size) : threadCount(size) {}

  unsigned size() const { return threadCount; }
  /// Calls `work` with each index below `count`, 0 on the calling thread, and waits for all. `work` must not throw,
  /// nor wait for another index.
  void run(unsigned count, function_ref<void(unsigned)> work) {
    lend(count, [&](runtime::Team &lent) { lent.run(count, work); });
  }
  /// Gives `user` a team of at least `count`, or throws a `Diagnostic`. Callers take turns, unless `count` is 1.
  void lend(unsigned count, function_ref<void(runtime::Team &)> user);

private:
  unsigned threadCount;
  std::mutex turn;
  runtime::Team threads;
};

} // namespace gradus
