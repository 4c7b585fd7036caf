#include "interpreter/reference/TaskPool.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <future>

namespace gradus {
namespace {

auto threadCount() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

TEST(TaskPool, StartsNoThreadBeforeTheFirstLaunch) {
  TaskPool pool(3);
  auto before = threadCount();
  EXPECT_FALSE(pool.runOne());
  pool.launch([] {});
  EXPECT_GE(threadCount(), before + 2);
}

TEST(TaskPool, RunsEveryClosureOnceEvenWhenTheQueueOverflows) {
  for (unsigned threads : {1, 2, 4}) {
    std::vector<std::atomic<int>> runs(20000);
    {
      TaskPool pool(threads);
      for (size_t i = 0; i < runs.size(); i += 2)
        pool.launch([&, i] {
          ++runs[i];
          pool.launch([&, i] { ++runs[i + 1]; });
        });
    }
    EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), runs.size()) << threads;
  }
}

TEST(TaskPool, DestroysEachClosure) {
  auto shared = std::make_shared<int>();
  {
    TaskPool pool(2);
    for (int i = 0; i < 100; ++i)
      pool.launch([shared] {});
  }
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(TaskPool, WakesASleepingWorker) {
  std::vector<std::promise<std::thread::id>> ran(20);
  TaskPool pool(2);
  for (auto &promise : ran) {
    pool.launch([&] { promise.set_value(std::this_thread::get_id()); });
    EXPECT_NE(promise.get_future().get(), std::this_thread::get_id());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

int fibonacci(TaskPool &pool, int n) {
  if (n < 2)
    return n;
  int first = 0;
  auto job = std::make_shared<Job>([&] { first = fibonacci(pool, n - 1); });
  pool.launch([job] { job->run(); });
  int second = fibonacci(pool, n - 2);
  job->wait();
  return first + second;
}

TEST(Job, NestedWaitsNeedNoFreeThread) {
  for (unsigned threads : {1, 2, 4}) {
    TaskPool pool(threads);
    EXPECT_EQ(fibonacci(pool, 18), 2584);
  }
}

TEST(Job, PassesItsErrorToEveryWait) {
  Job job([] { throw std::out_of_range("index"); });
  TaskPool pool(2);
  pool.launch([&] { job.run(); });
  EXPECT_THROW(job.wait(), std::out_of_range);
  EXPECT_THROW(job.wait(), std::out_of_range);
}

} // namespace
} // namespace gradus
