#pragma once

#include "interpreter/runtime/Support.h"

namespace gradus::runtime {

/// Threads that run one function together, for one caller at a time.
class Team {
public:
  using Work = Callback<void(unsigned)>;

  Team() = default;
  Team(const Team &) = delete;
  Team &operator=(const Team &) = delete;
  ~Team();

  /// Starts threads until there are `count`, the caller among them. Gives 0, or the number of the system's error.
  int grow(unsigned count);
  /// Calls `work` with each index below `count`, 0 on the calling thread, and waits for all. `work` must not throw.
  /// With a `count` of 1 the team is not touched, so any number of threads may do that at once.
  void run(unsigned count, Work work);
  /// Within `work`, if `count` is over 1: waits until every thread of the call is here.
  void barrier();
  /// For the child of a `fork`, which has none of the threads.
  void forgetThreads();

private:
  /// A counter on a cache line of its own, which a thread waits to see change: spinning, then yielding, then asleep.
  class alignas(64) Signal {
  public:
    uint32_t read() const { return __atomic_load_n(&value, __ATOMIC_ACQUIRE); }
    void waitUntilNot(uint32_t old);
    void advance();

  private:
    uint32_t value = 0;
    uint32_t sleepers = 0;
  };

  struct Worker {
    Signal start;
    Team *team;
    unsigned index;
    Worker *next;
    pthread_t thread;
  };

  static void *serve(void *worker);

  Worker *workers = nullptr; ///< In order of index.
  unsigned threadCount = 1;
  Work job; ///< Null tells the workers to end.
  unsigned participants = 0;
  alignas(64) unsigned arrived = 0;
  Signal released;
};

/// The cores that affinity and the control group's quota allow this process.
unsigned usableCores();

} // namespace gradus::runtime
