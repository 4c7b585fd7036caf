#include "interpreter/reference/TaskPool.h"

#include "llvm/Support/Threading.h"

#include <system_error>

namespace gradus {
namespace {

/// How often an idle worker looks for work before it sleeps: about as long as a sleep and a wake-up take.
constexpr int PollsBeforeSleep = 64;

} // namespace

TaskPool::TaskPool(unsigned threads) : threadCount(llvm::hardware_concurrency(threads).compute_thread_count()) {}

TaskPool::~TaskPool() {
  stopping = true;
  ++wakeUps;
  wakeUps.notify_all();
  for (std::thread &worker : workers)
    worker.join();
  while (runOne()) {
  }
}

void TaskPool::start() {
  cells = std::make_unique<Cell[]>(Capacity);
  for (size_t i = 0; i < Capacity; ++i)
    cells[i].turn = i;
  try {
    while (workers.size() + 1 < threadCount)
      workers.emplace_back([this] { work(); });
  } catch (const std::system_error &) {
    // The system allows no more threads. The pool is correct with any number.
    return;
  }
}

TaskPool::Cell *TaskPool::reserve() {
  if (tail.load(std::memory_order_acquire) == 0)
    std::call_once(started, [this] { start(); });
  for (size_t position = tail.load(std::memory_order_relaxed);;) {
    Cell &cell = cells[position % Capacity];
    size_t turn = cell.turn.load(std::memory_order_acquire);
    if (turn < position)
      return nullptr;
    if (turn > position)
      position = tail.load(std::memory_order_relaxed);
    else if (tail.compare_exchange_weak(position, position + 1))
      return &cell;
  }
}

void TaskPool::publish(Cell &cell) {
  cell.turn.store(cell.turn.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  // `reserve` moved the tail before this read, and a worker counts itself before it reads the tail: one sees the other.
  if (sleepers.load() != 0 && sleepers.exchange(0) != 0) {
    ++wakeUps;
    wakeUps.notify_all();
  }
}

bool TaskPool::hasWork() const { return head.load() != tail.load(); }

bool TaskPool::runOne() {
  if (tail.load(std::memory_order_acquire) == 0)
    return false;
  for (size_t position = head.load(std::memory_order_relaxed);;) {
    Cell &cell = cells[position % Capacity];
    size_t turn = cell.turn.load(std::memory_order_acquire);
    if (turn <= position)
      return false;
    if (turn > position + 1) {
      position = head.load(std::memory_order_relaxed);
    } else if (head.compare_exchange_weak(position, position + 1, std::memory_order_relaxed)) {
      cell.run(cell);
      return true;
    }
  }
}

void TaskPool::work() {
  for (int idlePolls = 0;;) {
    if (runOne()) {
      idlePolls = 0;
    } else if (stopping) {
      return;
    } else if (++idlePolls < PollsBeforeSleep) {
      std::this_thread::yield();
    } else {
      uint32_t seen = wakeUps;
      ++sleepers;
      if (!hasWork() && !stopping)
        wakeUps.wait(seen);
      idlePolls = 0;
    }
  }
}

void Job::run() {
  Stage expected = Queued;
  if (!stage.compare_exchange_strong(expected, Running))
    return;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  work = nullptr;
  stage = Done;
  stage.notify_all();
}

void Job::finish() {
  run();
  stage.wait(Running);
}

void Job::wait() {
  finish();
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace gradus
