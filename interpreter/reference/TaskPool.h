#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace gradus {

/// Runs small closures on worker threads. A launch takes no lock and allocates nothing: the closure is stored in a cell
/// of a bounded queue. No thread starts before the first launch. Destruction runs what is queued and joins the threads.
class TaskPool {
public:
  static constexpr size_t MaxClosureSize = 48;

  /// `threads` counts the caller, so 1 makes no worker; 0 is every core that the process may use.
  explicit TaskPool(unsigned threads);
  ~TaskPool();

  bool hasWorkers() const { return threadCount > 1; }

  /// `closure` must not throw; see `Job` for one that may. It runs at once if the queue is full.
  template <class F> void launch(F closure) {
    static_assert(sizeof(F) <= MaxClosureSize && alignof(F) <= alignof(std::max_align_t));
    Cell *cell = reserve();
    if (!cell)
      return closure();
    new (cell->storage) F(std::move(closure));
    cell->run = [](Cell &from) {
      F *stored = std::launder(reinterpret_cast<F *>(from.storage));
      F task(std::move(*stored));
      stored->~F();
      from.release();
      task();
    };
    publish(*cell);
  }

  /// Runs one queued closure on this thread; false if there is none.
  bool runOne();

private:
  static constexpr size_t Capacity = 1024;

  /// The cell for position p of the queue is free while `turn` is p, and filled while it is p + 1.
  struct alignas(64) Cell {
    std::atomic<size_t> turn;
    void (*run)(Cell &);
    alignas(std::max_align_t) std::byte storage[MaxClosureSize];

    void release() { turn.store(turn.load(std::memory_order_relaxed) - 1 + Capacity, std::memory_order_release); }
  };

  Cell *reserve();
  void publish(Cell &cell);
  bool hasWork() const;
  void start();
  void work();

  const unsigned threadCount;
  std::once_flag started;
  std::unique_ptr<Cell[]> cells;
  std::vector<std::thread> workers;
  alignas(64) std::atomic<size_t> head = 0;
  alignas(64) std::atomic<size_t> tail = 0;
  alignas(64) std::atomic<unsigned> sleepers = 0;
  std::atomic<uint32_t> wakeUps = 0;
  std::atomic<bool> stopping = false;
};

/// Work that others wait for. Whoever waits for a job that has not begun runs it, so a wait needs no free thread. It
/// runs no other job meanwhile: that one could wait for the job that is suspended beneath it.
class Job {
public:
  explicit Job(std::function<void()> work) : work(std::move(work)) {}

  /// Runs the work, unless another thread has begun to.
  void run();
  /// Returns once the work is done.
  void finish();
  /// As `finish`, then throws what the work threw.
  void wait();

private:
  enum Stage : uint32_t { Queued, Running, Done };

  std::function<void()> work;
  std::exception_ptr failure;
  std::atomic<Stage> stage = Queued;
};

} // namespace gradus
