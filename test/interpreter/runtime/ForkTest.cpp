#include "interpreter/runtime/Team.h"

#include <gtest/gtest.h>

#include <atomic>
#include <sys/wait.h>

namespace gradus::runtime {
namespace {

bool runsPhaseZeroTwice(Team &team) {
  std::atomic<int> shares = 0;
  team.forgetThreads();
  if (team.grow(2) != 0)
    return false;
  team.runPhases(2, [&](unsigned, uint32_t phase) -> uint32_t { return shares += phase == 0 ? 1 : 0, 0; });
  return shares == 2;
}

TEST(Fork, ATeamStartsAfreshThoughItWasInTheMiddleOfAPhase) {
  Team team;
  ASSERT_EQ(team.grow(2), 0);
  team.runPhases(2, [&](unsigned share, uint32_t phase) -> uint32_t {
    if (share == 0 && phase == 1 && fork() == 0)
      _exit(runsPhaseZeroTwice(team) ? 0 : 1);
    return phase == 0 ? 1 : 0;
  });
  int status = 1;
  EXPECT_GT(wait(&status), 0);
  EXPECT_EQ(status, 0);
}

} // namespace
} // namespace gradus::runtime
