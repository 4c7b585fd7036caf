#include "interpreter/runtime/Team.h"

namespace gradus::runtime {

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
      sched_yield();
    } else {
      __atomic_add_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, old, nullptr, nullptr, 0);
      __atomic_sub_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
    }
  }
}

void Team::Signal::advance() {
  __atomic_add_fetch(&value, 1, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&sleepers, __ATOMIC_SEQ_CST))
    syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

Team::~Team() {
  job = {};
  for (Worker *worker = workers; worker; worker = worker->next) {
    worker->start.advance();
    pthread_join(worker->thread, nullptr);
  }
  forgetThreads();
}

void Team::forgetThreads() {
  while (Worker *worker = workers) {
    workers = worker->next;
    free(worker);
  }
  threadCount = 1;
  released = {};
}

void *Team::serve(void *erased) {
  Worker &worker = *static_cast<Worker *>(erased);
  for (uint32_t calls = 0;; ++calls) {
    worker.start.waitUntilNot(calls);
    if (!worker.team->job)
      return nullptr;
    worker.team->job(worker.index);
    worker.team->barrier();
  }
}

int Team::grow(unsigned count) {
  for (Worker **end = &workers; threadCount < count; ++threadCount) {
    while (*end)
      end = &(*end)->next;
    void *memory = aligned_alloc(alignof(Worker), sizeof(Worker));
    if (!memory)
      return ENOMEM;
    auto *worker = new (memory) Worker{.team = this, .index = threadCount};
    if (int failure = pthread_create(&worker->thread, nullptr, serve, worker)) {
      free(memory);
      return failure;
    }
    *end = worker;
  }
  return 0;
}

void Team::run(unsigned count, Work work) {
  if (count <= 1)
    return work(0);
  job = work;
  participants = count;
  for (Worker *worker = workers; worker && worker->index < count; worker = worker->next)
    worker->start.advance();
  work(0);
  barrier();
}

void Team::barrier() {
  // Both are read first: once this thread has arrived, the next call may change them.
  uint32_t round = released.read();
  unsigned expected = participants;
  if (__atomic_add_fetch(&arrived, 1, __ATOMIC_ACQ_REL) < expected)
    return released.waitUntilNot(round);
  __atomic_store_n(&arrived, 0, __ATOMIC_RELAXED);
  released.advance();
}

unsigned usableCores() {
  uint64_t allowed[128] = {};
  syscall(SYS_sched_getaffinity, 0, sizeof(allowed), allowed);
  int64_t cores = 0;
  for (uint64_t word : allowed)
    cores += __builtin_popcountll(word);
  if (FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re")) {
    char line[64], *rest = line;
    int64_t quota = fgets(line, sizeof(line), file) ? strtoll(line, &rest, 10) : 0;
    if (int64_t period = quota > 0 ? strtoll(rest, nullptr, 10) : 0; period > 0)
      cores = min(cores, quota / period);
    fclose(file);
  }
  return max<int64_t>(cores, 1);
}

} // namespace gradus::runtime
