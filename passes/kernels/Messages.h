#pragma once

#include "passes/kernels/Buckets.h"
#include "passes/kernels/Plan.h"

namespace gradus {

/// The part of a plan that ranks exchange. Kernels compute their results straight into a bucket's message, in whatever
/// layout they have, and read what has arrived from there.
class Messages {
public:
  explicit Messages(Plan &plan, const Block &region) : plan(plan), buckets(formBuckets(region)) {}

  /// Gives buffers to the collectives' operands and results, and `layouts` to the results.
  void addBuffers(llvm::DenseMap<const Value *, Layout> &layouts);
  /// Adds the launches that come before a kernel's own. Gives true if it is a collective, which has no others.
  bool addLaunches(const Node &kernel);
  /// Makes the launches wait for each other as all ranks' must.
  void order(function_ref<void(int later, int earlier)> depend) const;
  /// After `allocate`.
  void appendToArena();

private:
  void addLaunch(size_t bucket, bool isFinish);

  Plan &plan;
  std::vector<Bucket> buckets;
  BucketEvents events = eventsOf(buckets);
  int64_t bytes = 0;
};

} // namespace gradus
