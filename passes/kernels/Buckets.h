#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Collectives of one kind that travel as one message. It is sent after the last of them, and must have arrived
/// before `firstReader`; the kernels between the two overlap with it.
struct Bucket {
  bool isGather = false;
  /// Of a sum.
  DType dtype = DType::Float;
  int64_t ranks = 1;
  /// Each holds one collective.
  SmallVector<const Node *> kernels;
  const Node *firstReader = nullptr;
};

/// The collective that a kernel of a fused graph holds, else null.
const Node *collectiveOf(const Node &kernel);

/// The buckets of a region, in the order in which they are sent. They depend on nothing but the graph.
std::vector<Bucket> formBuckets(const Block &region);

struct BucketEvent {
  size_t bucket;
  bool isFinish;
};
using BucketEvents = llvm::DenseMap<const Node *, SmallVector<BucketEvent, 1>>;

/// By kernel: the buckets that it must wait for, or the one that it completes and so starts.
BucketEvents eventsOf(ArrayRef<Bucket> buckets);

} // namespace gradus
