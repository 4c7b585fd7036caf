#pragma once

#include "ir/Support.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

namespace gradus {

/// Threads that run one function together. They start at the first call that needs them.
class Team {
public:
  explicit Team(unsigned size) : threadCount(size) {}
  ~Team();

  unsigned size() const { return threadCount; }
  /// Calls `work` with each index below `count`, 0 on the calling thread, and waits for all. `work` must not throw.
  /// Callers take turns, unless `count` is 1.
  void run(unsigned count, function_ref<void(unsigned)> work);
  /// Within `work`: waits until every thread of the call is here.
  void barrier();

private:
  /// A counter on a cache line of its own, which a thread waits to see change: spinning, then yielding, then asleep.
  class alignas(64) Signal {
  public:
    uint32_t read() const { return value.load(std::memory_order_acquire); }
    void waitUntilNot(uint32_t old);
    void advance();

  private:
    std::atomic<uint32_t> value = 0;
    std::atomic<uint32_t> sleepers = 0;
  };

  struct Worker {
    Signal start;
    std::thread thread;
  };

  void serve(Worker &worker, unsigned index);

  unsigned threadCount;
  std::mutex turn;
  std::deque<Worker> workers;
  function_ref<void(unsigned)> job; ///< Null tells the workers to end.
  unsigned participants = 0;
  alignas(64) std::atomic<unsigned> arrived = 0;
  Signal released;
};

} // namespace gradus
