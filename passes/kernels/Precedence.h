#pragma once

#include "ir/Support.h"

#include "llvm/ADT/BitVector.h"

namespace gradus {

/// Which of a region's jobs must come before which. They are numbered in the graph's order, which nearly every
/// constraint follows.
class Precedence {
public:
  /// Does nothing if the two are the same.
  void require(int later, int earlier);
  ArrayRef<int> before(int job) const { return job < jobs.size() ? jobs[job].before : ArrayRef<int>(); }
  ArrayRef<int> after(int job) const { return job < jobs.size() ? jobs[job].after : ArrayRef<int>(); }

  /// Names the checks, once the data's constraints are in.
  void setChecks(ArrayRef<int> checks);
  /// Whether `changers` can wait for every check and for `readers`.
  bool canGuard(ArrayRef<int> changers, ArrayRef<int> readers) const;
  /// Makes it so. Needs `canGuard`.
  void guard(int changer, ArrayRef<int> readers);

private:
  struct Job {
    SmallVector<int, 4> before, after;
    bool leadsToCheck = false;
  };

  void include(int job);

  std::vector<Job> jobs;
  /// At n: whether a job after n must come before n or an earlier one.
  llvm::BitVector isCrossedBackwards;
  /// The others come before it, so that it stands for them all.
  std::optional<int> lastCheck;
};

} // namespace gradus
