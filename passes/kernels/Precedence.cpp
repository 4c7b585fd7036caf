#include "passes/kernels/Precedence.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {

void Precedence::include(int job) {
  if (job < jobs.size())
    return;
  jobs.resize(job + 1);
  isCrossedBackwards.resize(job + 1);
}

void Precedence::require(int later, int earlier) {
  if (later == earlier)
    return;
  include(std::max(later, earlier));
  jobs[later].before.push_back(earlier);
  jobs[earlier].after.push_back(later);
  if (later < earlier)
    isCrossedBackwards.set(later, earlier);
}

void Precedence::setChecks(ArrayRef<int> checks) {
  if (checks.empty())
    return;
  for (auto [later, earlier] : llvm::zip(checks.drop_front(), checks))
    require(later, earlier);
  lastCheck = checks.back();
  for (SmallVector<int> stack{*lastCheck}; !stack.empty();)
    for (int earlier : before(stack.pop_back_val()))
      if (!std::exchange(jobs[earlier].leadsToCheck, true))
        stack.push_back(earlier);
}

bool Precedence::canGuard(ArrayRef<int> changers, ArrayRef<int> readers) const {
  if (llvm::any_of(changers, [&](int job) { return job < jobs.size() && jobs[job].leadsToCheck; }))
    return false;
  if (readers.empty())
    return true;
  // No way leads back from beyond the horizon. Without it, each search could go through the rest of the graph.
  int horizon = *std::ranges::max_element(readers);
  if (horizon < jobs.size())
    horizon = isCrossedBackwards.find_first_unset_in(horizon, jobs.size());
  llvm::SmallDenseSet<int> seen, goals(readers.begin(), readers.end());
  for (SmallVector<int> stack(changers); !stack.empty();)
    for (int follower : after(stack.pop_back_val())) {
      if (goals.contains(follower))
        return false;
      if (follower <= horizon && seen.insert(follower).second)
        stack.push_back(follower);
    }
  return true;
}

void Precedence::guard(int changer, ArrayRef<int> readers) {
  for (int reader : readers)
    require(changer, reader);
  if (!lastCheck)
    return;
  // No search comes by way of a check, so this constraint need not widen the horizon.
  include(std::max(changer, *lastCheck));
  jobs[changer].before.push_back(*lastCheck);
  jobs[*lastCheck].after.push_back(changer);
}

} // namespace gradus
