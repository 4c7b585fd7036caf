#pragma once

#include "passes/kernels/Plan.h"
#include "test/random/Job.h"

#include <gtest/gtest.h>

namespace gradus::test {

/// Runs a job against the reference, and gives its stages.
inline std::vector<Stage> stagesOfAgreeingRun(const Job &job, StringRef tiles, unsigned threads = 2) {
  Judge judge = judgeOf(job);
  std::vector<Stage> stages;
  auto note = [&](const Plan &plan) {
    for (const Launch &launch : plan.launches)
      stages.push_back(launch.stage);
  };
  EXPECT_EQ(findMismatch(job, judge, cpuBackend(tiles, threads, note)), "") << tiles.str();
  return stages;
}

} // namespace gradus::test
