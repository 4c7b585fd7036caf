#pragma once

#include "ir/Support.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {

/// Whether one of `goals` comes after one of `starts`, where `followers[n]` lists those that come directly after n.
template <class Followers> bool leadsToAny(Followers &followers, ArrayRef<int> starts, ArrayRef<int> goals) {
  llvm::DenseSet<int> seen, wanted(goals.begin(), goals.end());
  for (SmallVector<int> stack(starts); !stack.empty();)
    for (int follower : followers[stack.pop_back_val()]) {
      if (wanted.contains(follower))
        return true;
      if (seen.insert(follower).second)
        stack.push_back(follower);
    }
  return false;
}

} // namespace gradus
