#include "interpreter/cpu/Team.h"

#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <set>
#include <thread>

namespace gradus {
namespace {

TEST(Team, RunsEachIndexOnceOnAThreadOfItsOwn) {
  Team team(5);
  for (unsigned count : {1, 5, 2, 4, 1, 3}) {
    std::vector<std::thread::id> threads(count);
    std::vector<int> calls(team.size());
    team.run(count, [&](unsigned index) {
      threads[index] = std::this_thread::get_id();
      ++calls[index];
    });
    EXPECT_EQ(threads[0], std::this_thread::get_id());
    EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), count);
    for (unsigned index = 0; index < team.size(); ++index)
      EXPECT_EQ(calls[index], index < count);
  }
}

TEST(Team, NoThreadPassesABarrierBeforeAllAreThere) {
  constexpr int Rounds = 50;
  Team team(4);
  for (unsigned count : {4, 2, 3}) {
    std::vector<int> rounds(count), misses(count);
    team.run(count, [&](unsigned index) {
      for (int round = 1; round <= Rounds; ++round) {
        rounds[index] = round;
        team.barrier();
        misses[index] += std::accumulate(rounds.begin(), rounds.end(), 0) != round * count;
        team.barrier();
      }
    });
    EXPECT_EQ(misses, std::vector<int>(count));
  }
}

TEST(Team, WakesWorkersThatHaveFallenAsleep) {
  Team team(3);
  std::atomic<int> calls = 0;
  for (int round = 0; round < 3; ++round) {
    team.run(3, [&](unsigned) { ++calls; });
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
  EXPECT_EQ(calls, 9);
}

TEST(Team, CallersTakeTurns) {
  Team team(3);
  std::vector<int> calls(3);
  auto callOften = [&](unsigned count) {
    for (int round = 0; round < 50; ++round)
      team.run(count, [&](unsigned index) {
        team.barrier();
        ++calls[index];
      });
  };
  std::thread other(callOften, 2);
  callOften(3);
  other.join();
  EXPECT_EQ(calls, (std::vector{100, 100, 50}));
}

} // namespace
} // namespace gradus
