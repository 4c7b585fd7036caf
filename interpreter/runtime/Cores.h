#pragma once

#include "interpreter/runtime/Support.h"

namespace gradus::runtime {

class CoreSet {
public:
  static constexpr int Capacity = 8192;

  /// Those that this thread may run on.
  static CoreSet allowed() {
    CoreSet set;
    syscall(SYS_sched_getaffinity, 0, sizeof(set.words), set.words);
    return set;
  }
  void allow() const { syscall(SYS_sched_setaffinity, 0, sizeof(words), words); }

  bool contains(int core) const { return words[core / 64] >> core % 64 & 1; }
  void insert(int core) { words[core / 64] |= uint64_t{1} << core % 64; }
  unsigned count() const {
    unsigned total = 0;
    for (uint64_t word : words)
      total += __builtin_popcountll(word);
    return total;
  }

private:
  uint64_t words[Capacity / 64] = {};
};

/// If this thread runs on `core`, moves it `distance` further among those allowed, but does not bind it there. Some
/// systems start and wake a thread on the core that asked for it, and leave it there for tens of milliseconds.
void leaveCore(int core, unsigned distance);

/// The cores' worth of time that this process's control groups allow, or `UINT32_MAX`. Tests give another `root` for
/// the system's files.
unsigned coreQuota(const char *root = "");
/// The cores that affinity and that quota allow this process.
unsigned usableCores();

} // namespace gradus::runtime
