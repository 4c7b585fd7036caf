#include "passes/kernels/Parallelism.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

/// The share of a stage that the busiest of its group's threads does.
static double largestShare(const Stage &stage, const Group &group) {
  if (group.isReplicated)
    return 1;
  int64_t columns = llvm::divideCeil(stage.columnCount(), stage.columnStep());
  return 1.0 * group.share() / group.parts * llvm::divideCeil(columns, group.columnThreads) / columns;
}

Parallelism estimateParallelism(const Plan &plan, unsigned threads) {
  double work = 0, spread = 0, longest = 0;
  for (const Group &group : plan.groups)
    for (int launch : group.launches) {
      const Stage &stage = plan.launches[launch].stage;
      if (stage.cycles == 0)
        continue;
      work += stage.cycles;
      spread += !group.isReplicated && 4 * group.threads() >= 3 * threads ? stage.cycles : 0;
      longest += stage.cycles * largestShare(stage, group);
    }
  return work == 0 ? Parallelism() : Parallelism{work / longest, spread / work};
}

} // namespace gradus
