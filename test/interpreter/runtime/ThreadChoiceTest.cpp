#include "interpreter/runtime/ThreadChoice.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <random>
#include <utility>

namespace gradus::runtime {
namespace {

/// The microseconds of a run on so many threads.
using Machine = std::function<double(unsigned threads)>;

struct Outcome {
  std::map<unsigned, int> runs;
  double meanMicroseconds = 0;
};

Outcome simulate(ThreadChoice &choice, int runs, const Machine &machine) {
  Outcome outcome;
  for (int run = 0; run < runs; ++run) {
    double microseconds = machine(choice.threads());
    ++outcome.runs[choice.threads()];
    outcome.meanMicroseconds += microseconds / runs;
    choice.record(static_cast<int64_t>(1000 * microseconds));
  }
  return outcome;
}

double nearCores(unsigned threads) { return 60.0 / threads; }
double farCores(unsigned threads) { return 60.0 * threads; }

TEST(ThreadChoice, TrialsCostLittleWhereAllThreadsPay) {
  for (double alone : {20, 200, 1900}) {
    ThreadChoice choice(2);
    Outcome outcome = simulate(choice, 200'000, [&](unsigned threads) { return alone / threads; });
    EXPECT_GT(outcome.runs[1], 0);
    EXPECT_LT(outcome.meanMicroseconds, 1.005 * alone / 2);
  }
}

TEST(ThreadChoice, FollowsCoresThatMoveApartAndBack) {
  ThreadChoice choice(2);
  for (int round = 0; round < 3; ++round) {
    EXPECT_LT(simulate(choice, 200'000, nearCores).meanMicroseconds, 1.05 * nearCores(2));
    EXPECT_LT(simulate(choice, 200'000, farCores).meanMicroseconds, 1.05 * farCores(1));
  }
}

TEST(ThreadChoice, FindsTheBestNumberBetweenOneAndAll) {
  ThreadChoice choice(48);
  for (double best : {6, 24, 1, 48, 3}) {
    Machine machine = [&](unsigned threads) { return 50 * (best / threads + threads / best); };
    simulate(choice, 30'000, machine);
    Outcome outcome = simulate(choice, 30'000, machine);
    EXPECT_GT(outcome.runs[static_cast<unsigned>(best)], 29'000);
    EXPECT_GE(outcome.runs.begin()->first, 1);
    EXPECT_LE(outcome.runs.rbegin()->first, 48);
  }
}

TEST(ThreadChoice, LongRunsAlwaysHaveAllThreads) {
  ThreadChoice choice(4);
  EXPECT_EQ(simulate(choice, 10'000, [](unsigned) { return 1500; }).runs[4], 10'000);
}

TEST(ThreadChoice, IsNotMisledByWakingOrInterruptions) {
  ThreadChoice choice(2);
  simulate(choice, 100, farCores);
  ASSERT_EQ(choice.threads(), 1);
  std::mt19937 random(1);
  unsigned previous = 1;
  Outcome outcome = simulate(choice, 200'000, [&](unsigned threads) {
    bool isDelayed = std::exchange(previous, threads) < threads || random() % 50 == 0;
    return nearCores(threads) + (isDelayed ? 3000 : 0);
  });
  EXPECT_GT(outcome.runs[2], 190'000);
}

} // namespace
} // namespace gradus::runtime
