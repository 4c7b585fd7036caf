#include "passes/kernels/Buckets.h"

#include "ir/ops/training/Collectives.h"

#include <map>

namespace gradus {

/// A bucket is sent once it has this much for each rank, up to `MaxCountedRanks`: an all-reduce moves it in that many
/// pieces, and smaller ones would be mostly latency.
static constexpr int64_t BytesPerRank = 256 << 10, MaxCountedRanks = 128;

const Node *collectiveOf(const Node &kernel) {
  if (kernel.primitive() != Primitive::Kernel || kernel.blocks()[0]->nodes().empty())
    return nullptr;
  const Node &last = kernel.blocks()[0]->nodes().back();
  return isCollective(last) ? &last : nullptr;
}

std::vector<Bucket> formBuckets(const Block &region) {
  SmallVector<const Node *> kernels;
  for (const Node &kernel : region.nodes())
    if (collectiveOf(kernel))
      kernels.push_back(&kernel);
  if (kernels.empty())
    return {};
  llvm::DenseMap<const Node *, size_t> positions;
  for (auto [position, kernel] : llvm::enumerate(region.nodes()))
    positions[&kernel] = position;
  auto isEarlier = [&](const Node *a, const Node *b) { return positions[a] < positions[b]; };

  struct Open {
    size_t number;
    int64_t bytes;
  };
  std::map<std::tuple<bool, DType, bool>, Open> open;
  std::vector<Bucket> buckets;
  for (const Node *kernel : kernels) {
    const Node &node = *collectiveOf(*kernel);
    const Type &sent = node.input(0)->type;
    auto readers = llvm::map_range(kernel->output()->uses(), [](Use use) { return use.user->parent()->parent(); });
    const Node *reader = *llvm::min_element(readers, isEarlier);
    Bucket fresh{
        isAllGather(node), isAllGather(node) ? DType::Byte : sent.dtype(), node.intAttribute("ranks"), {}, reader};
    // What is needed at once, such as a batch norm's sums, does not wait for gradients to travel with it.
    auto [entry, isNew] = open.try_emplace({fresh.isGather, fresh.dtype, isEarlier(reader, kernels.back())});
    Open &last = entry->second;
    if (isNew || isEarlier(buckets[last.number].firstReader, kernel) ||
        last.bytes >= BytesPerRank * std::min(fresh.ranks, MaxCountedRanks)) {
      last = {buckets.size(), 0};
      buckets.push_back(std::move(fresh));
    }
    Bucket &bucket = buckets[last.number];
    bucket.kernels.push_back(kernel);
    bucket.firstReader = std::min(bucket.firstReader, reader, isEarlier);
    last.bytes += product(sent.sizes()) * byteSize(sent.dtype());
  }
  llvm::sort(buckets, [&](const Bucket &a, const Bucket &b) { return isEarlier(a.kernels.back(), b.kernels.back()); });
  return buckets;
}

BucketEvents eventsOf(ArrayRef<Bucket> buckets) {
  BucketEvents events;
  for (auto [number, bucket] : llvm::enumerate(buckets)) {
    events[bucket.kernels.back()].push_back({number, false});
    events[bucket.firstReader].push_back({number, true});
  }
  return events;
}

} // namespace gradus
