#include "interpreter/cpu/Team.h"

#include "ir/Diagnostic.h"

#include <climits>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace gradus {

static void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void Team::Signal::waitUntilNot(uint32_t old) {
  // A few microseconds of spinning cover a usual wait. Yielding then lets a process that shares these cores run, and
  // about a millisecond later the cost of waking no longer matters.
  constexpr int Spins = 200, Yields = 3000;
  for (int attempt = 0; read() == old; ++attempt) {
    if (attempt < Spins) {
      relax();
    } else if (attempt < Spins + Yields) {
      std::this_thread::yield();
    } else {
      ++sleepers;
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, old, nullptr, nullptr, 0);
      --sleepers;
    }
  }
}

void Team::Signal::advance() {
  ++value;
  if (sleepers)
    syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

Team::~Team() {
  job = nullptr;
  for (Worker &worker : workers) {
    worker.start.advance();
    worker.thread.join();
  }
}

void Team::serve(Worker &worker, unsigned index) {
  for (uint32_t calls = 0;; ++calls) {
    worker.start.waitUntilNot(calls);
    if (!job)
      return;
    job(index);
    barrier();
  }
}

void Team::run(unsigned count, function_ref<void(unsigned)> work) {
  if (count <= 1)
    return work(0);
  std::lock_guard lock(turn);
  while (workers.size() + 1 < count) {
    Worker &worker = workers.emplace_back();
    try {
      worker.thread = std::thread(&Team::serve, this, std::ref(worker), workers.size());
    } catch (const std::system_error &failure) {
      workers.pop_back();
      throw Diagnostic({}, gradus::format("cannot start {0} threads: {1}", count, failure.what()));
    }
  }
  job = work;
  participants = count;
  for (unsigned index = 1; index < count; ++index)
    workers[index - 1].start.advance();
  work(0);
  barrier();
}

void Team::barrier() {
  // Both are read first: once this thread has arrived, the next call may change them.
  uint32_t round = released.read();
  unsigned expected = participants;
  if (arrived.fetch_add(1, std::memory_order_acq_rel) + 1 < expected)
    return released.waitUntilNot(round);
  arrived.store(0, std::memory_order_relaxed);
  released.advance();
}

} // namespace gradus
