#pragma once

#include "interpreter/runtime/Support.h"

namespace gradus::runtime {

/// Threads that share out work, for one caller at a time.
///
/// Each thread has a share of its own, so that it meets the same data again. But a phase ends when its shares are done,
/// not when the threads are there: one that has finished takes any share that has not been begun. So a thread that is
/// asleep, or has lost its core to another process, holds nobody up. Only share 0 stays with the caller.
class Team {
public:
  using Work = Callback<void(unsigned share)>;
  /// Does one share of a phase, and gives the next phase, or 0 after the last. All shares must give the same.
  using Phases = Callback<uint32_t(unsigned share, uint32_t phase)>;

  Team() = default;
  Team(const Team &) = delete;
  Team &operator=(const Team &) = delete;
  ~Team();

  /// Starts threads until there are `count`, the caller among them. Gives 0, or the number of the system's error.
  int grow(unsigned count);
  /// Runs `count` shares of phase 0, then of the next, and so on. `work` must not throw, nor wait for another share.
  /// With a `count` of 1 the team is not touched, so any number of threads may do that at once.
  void runPhases(unsigned count, Phases work);
  /// The same for a single phase.
  void run(unsigned count, Work work);
  /// For the child of a `fork`, which has none of the threads.
  void forgetThreads();

private:
  /// A number that a thread waits to see change: spinning at first, and in the end asleep.
  class Signal {
  public:
    uint64_t read() const { return __atomic_load_n(&value, __ATOMIC_ACQUIRE); }
    bool changesWithin(uint64_t old, int spins) const;
    void waitUntilNot(uint64_t old, bool isCaller);
    void set(uint64_t next);

  private:
    uint64_t value = 0;
    uint32_t sleepers = 0;
  };

  struct Worker {
    alignas(64) Signal start;
    /// The last ticket under which this worker's share was taken.
    alignas(64) uint64_t taken;
    alignas(64) Team *team;
    unsigned index;
    Worker *next;
    pthread_t thread;
  };

  static void *serve(void *worker);
  /// `own` is null for the caller.
  void participate(Worker *own, bool &isHelping);
  bool take(Worker &owner, uint64_t ticket);
  bool help(uint64_t ticket);
  void perform(unsigned share, uint64_t ticket);

  Worker *workers = nullptr; ///< In order of index.
  unsigned threadCount = 1;
  bool isCallerHelping = false;
  /// The ticket of the phase in progress: a serial number and its count of shares, which is 0 between calls. A thread
  /// reads `phase` and `job` only while it holds a share, and so while they cannot change.
  alignas(64) Signal current;
  uint32_t phase = 0;
  Phases job;
  int callerCore = -1;
  alignas(64) unsigned finished = 0;
};

} // namespace gradus::runtime
