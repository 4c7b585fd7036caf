#include "passes/kernels/Precedence.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace gradus {
namespace {

std::set<int> allAfter(const Precedence &order, int start) {
  std::set<int> found;
  for (SmallVector<int> stack{start}; !stack.empty();)
    for (int follower : order.after(stack.pop_back_val()))
      if (found.insert(follower).second)
        stack.push_back(follower);
  return found;
}

TEST(Precedence, GuardsJustWhatAFullSearchAllows) {
  constexpr int Jobs = 40;
  std::mt19937 random(1);
  auto anyJob = [&]() -> int { return random() % Jobs; };
  int outcomes[2] = {};
  for (int round = 0; round < 200; ++round) {
    Precedence order;
    for (int count = 0; count < Jobs; ++count) {
      int earlier = anyJob();
      order.require(std::min<int>(earlier + random() % 6, Jobs - 1), earlier);
    }
    std::set<int> checks;
    for (int count = round % 4; count > 0; --count)
      checks.insert(anyJob());
    order.setChecks(llvm::to_vector(checks));
    for (int write = 0; write < 20; ++write) {
      int changer = anyJob();
      if (checks.contains(changer))
        continue;
      SmallVector<int> readers{anyJob(), anyJob()}, first = readers;
      llvm::append_range(first, checks);
      std::set<int> followers = allAfter(order, changer);
      bool isPossible = llvm::none_of(first, [&](int job) { return followers.contains(job); });
      ASSERT_EQ(order.canGuard(changer, readers), isPossible);
      ++outcomes[isPossible];
      if (!isPossible)
        continue;
      order.guard(changer, readers);
      for (int job : first)
        ASSERT_TRUE(job == changer || allAfter(order, job).contains(changer));
    }
  }
  EXPECT_GT(std::min(outcomes[0], outcomes[1]), 500);
}

} // namespace
} // namespace gradus
