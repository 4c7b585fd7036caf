#include "interpreter/cpu/Team.h"

#include "interpreter/runtime/Cores.h"

#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <set>
#include <thread>

namespace gradus {
namespace {

/// Keeps each share busy until all have begun, which takes a thread for each.
std::vector<pthread_t> threadsOf(Team &team, unsigned count) {
  std::vector<pthread_t> threads(count);
  std::atomic<unsigned> begun = 0;
  team.run(count, [&](unsigned share) {
    threads[share] = pthread_self();
    for (++begun; begun < count;)
      std::this_thread::yield();
  });
  return threads;
}

/// Gives how often a share saw that another was not at the end of the previous phase.
int missesInPhases(Team &team, unsigned count, uint32_t phases) {
  std::vector<uint32_t> done[2] = {std::vector<uint32_t>(count), std::vector<uint32_t>(count)};
  std::atomic<int> misses = 0;
  std::atomic<unsigned> calls = 0;
  team.lend(count, [&](runtime::Team &lent) {
    lent.runPhases(count, [&](unsigned share, uint32_t phase) {
      misses += std::ranges::count(done[phase % 2], phase) != count;
      done[(phase + 1) % 2][share] = phase + 1;
      ++calls;
      return (phase + 1) % phases;
    });
  });
  EXPECT_EQ(calls, count * phases);
  return misses;
}

TEST(Team, RunsEachShareOnceAndTheFirstOnTheCaller) {
  Team team(5);
  for (int round = 0; round < 200; ++round)
    for (unsigned count : {1, 5, 2, 4, 1, 3}) {
      std::vector<int> calls(team.size());
      pthread_t first{};
      team.run(count, [&](unsigned share) {
        ++calls.at(share);
        if (share == 0)
          first = pthread_self();
      });
      ASSERT_EQ(first, pthread_self());
      for (unsigned share = 0; share < team.size(); ++share)
        ASSERT_EQ(calls[share], share < count);
    }
}

TEST(Team, NoPhaseBeginsBeforeTheLastIsDone) {
  Team team(4);
  for (unsigned count : {4, 1, 2, 3})
    EXPECT_EQ(missesInPhases(team, count, 500), 0);
}

TEST(Team, WakesWorkersThatHaveFallenAsleep) {
  Team team(3);
  for (int round = 0; round < 3; ++round) {
    std::vector<pthread_t> threads = threadsOf(team, 3);
    EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
}

TEST(Team, GoesOnWithoutAThreadThatDoesNotRun) {
  static std::atomic<bool> isHeld;
  isHeld = false;
  struct sigaction hold = {}, previous = {};
  hold.sa_handler = [](int) {
    for (isHeld = true; isHeld;)
      sched_yield();
  };
  sigaction(SIGUSR1, &hold, &previous);
  Team team(2);
  pthread_t worker = threadsOf(team, 2)[1];
  pthread_kill(worker, SIGUSR1);
  while (!isHeld)
    std::this_thread::yield();
  EXPECT_EQ(missesInPhases(team, 2, 100), 0);
  isHeld = false;
  EXPECT_EQ(threadsOf(team, 2)[1], worker);
  sigaction(SIGUSR1, &previous, nullptr);
}

TEST(Team, AThreadThatLeavesItsCoreKeepsItsAffinity) {
  cpu_set_t before, after;
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  for (unsigned distance : {1, 2, 3, 1023}) {
    runtime::leaveCore(sched_getcpu(), distance);
    ASSERT_EQ(sched_getaffinity(0, sizeof(after), &after), 0);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  }
}

TEST(Team, CallersTakeTurns) {
  Team team(3);
  std::vector<int> calls(3);
  auto callOften = [&](unsigned count) {
    for (int round = 0; round < 50; ++round)
      team.run(count, [&](unsigned share) { ++calls[share]; });
  };
  std::thread other(callOften, 2);
  callOften(3);
  other.join();
  EXPECT_EQ(calls, (std::vector{100, 100, 50}));
}

} // namespace
} // namespace gradus
