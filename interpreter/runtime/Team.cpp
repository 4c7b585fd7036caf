#include "interpreter/runtime/Team.h"

#include "interpreter/runtime/Cores.h"

namespace gradus::runtime {

constexpr uint64_t MaxShares = 0xffff, Dismissed = UINT64_MAX;

static unsigned sharesOf(uint64_t ticket) { return ticket & MaxShares; }
static uint64_t ticketAfter(uint64_t ticket, unsigned shares) { return (ticket | MaxShares) + 1 + shares; }

static void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

bool Team::Signal::changesWithin(uint64_t old, int spins) const {
  for (; read() == old; relax())
    if (spins-- == 0)
      return false;
  return true;
}

void Team::Signal::waitUntilNot(uint64_t old, bool isCaller) {
  // Some tens of microseconds of spinning cover a usual wait. A worker then yields, which lets a process that shares
  // these cores run, and about a millisecond later the cost of waking no longer matters. The caller is needed in every
  // phase, and a busy process that it yielded to would keep the core for milliseconds.
  constexpr int WorkerSpins = 2000, CallerSpins = 12000, Yields = 3000;
  if (changesWithin(old, isCaller ? CallerSpins : WorkerSpins))
    return;
  for (int attempt = 0; !isCaller && attempt < Yields && read() == old; ++attempt)
    sched_yield();
  while (read() == old) {
    __atomic_add_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
    // The system compares the low half.
    syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, static_cast<uint32_t>(old), nullptr, nullptr, 0);
    __atomic_sub_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
  }
}

void Team::Signal::set(uint64_t next) {
  __atomic_store_n(&value, next, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&sleepers, __ATOMIC_SEQ_CST))
    syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

Team::~Team() {
  for (Worker *worker = workers; worker; worker = worker->next)
    worker->start.set(Dismissed);
  for (Worker *worker = workers; worker; worker = worker->next)
    pthread_join(worker->thread, nullptr);
  forgetThreads();
}

void Team::forgetThreads() {
  while (Worker *worker = workers) {
    workers = worker->next;
    free(worker);
  }
  threadCount = 1;
  current = {};
  phase = finished = 0;
}

void *Team::serve(void *erased) {
  Worker &worker = *static_cast<Worker *>(erased);
  bool isHelping = false;
  for (uint64_t call = 0; call != Dismissed;) {
    worker.start.waitUntilNot(call, /*isCaller=*/false);
    call = worker.start.read();
    leaveCore(__atomic_load_n(&worker.team->callerCore, __ATOMIC_RELAXED), worker.index);
    worker.team->participate(&worker, isHelping);
  }
  return nullptr;
}

int Team::grow(unsigned count) {
  if (count > MaxShares)
    return ENOMEM;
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

void Team::runPhases(unsigned count, Phases work) {
  if (count <= 1) {
    for (uint32_t next = work(0, 0); next;)
      next = work(0, next);
    return;
  }
  job = work;
  __atomic_store_n(&callerCore, sched_getcpu(), __ATOMIC_RELAXED);
  uint64_t ticket = ticketAfter(current.read(), count);
  current.set(ticket);
  for (Worker *worker = workers; worker && worker->index < count; worker = worker->next)
    worker->start.set(ticket);
  participate(nullptr, isCallerHelping);
}

void Team::run(unsigned count, Work work) {
  runPhases(count, [work](unsigned share, uint32_t) -> uint32_t { return work(share), 0; });
}

void Team::participate(Worker *own, bool &isHelping) {
  // Looking at the others' shares costs them a cache miss, so it waits a few microseconds unless it has just paid off.
  constexpr int SpinsBeforeHelping = 200;
  unsigned index = own ? own->index : 0;
  for (uint64_t ticket = current.read(); index < sharesOf(ticket); ticket = current.read()) {
    if (!own || take(*own, ticket))
      perform(index, ticket);
    if (!current.changesWithin(ticket, isHelping ? 0 : SpinsBeforeHelping))
      refresh(isHelping, help(ticket));
    current.waitUntilNot(ticket, /*isCaller=*/!own);
  }
}

/// Fails for the ticket of a phase that is over, since all its shares were taken.
bool Team::take(Worker &owner, uint64_t ticket) {
  uint64_t last = __atomic_load_n(&owner.taken, __ATOMIC_RELAXED);
  return last < ticket &&
         __atomic_compare_exchange_n(&owner.taken, &last, ticket, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

bool Team::help(uint64_t ticket) {
  bool hasHelped = false;
  // The link after the last share's is not read: the team may be growing there.
  for (Worker *owner = workers;; owner = owner->next) {
    if (take(*owner, ticket)) {
      perform(owner->index, ticket);
      hasHelped = true;
    }
    if (owner->index + 1 == sharesOf(ticket) || current.read() != ticket)
      return hasHelped;
  }
}

void Team::perform(unsigned share, uint64_t ticket) {
  uint32_t next = job(share, phase);
  if (__atomic_add_fetch(&finished, 1, __ATOMIC_ACQ_REL) < sharesOf(ticket))
    return;
  __atomic_store_n(&finished, 0, __ATOMIC_RELAXED);
  phase = next;
  current.set(ticketAfter(ticket, next ? sharesOf(ticket) : 0));
}

} // namespace gradus::runtime
