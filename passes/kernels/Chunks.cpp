#include "passes/kernels/Chunks.h"

#include "passes/kernels/SharedPacking.h"

#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace gradus {
namespace {

/// What the whole stage touches of its row-local slots.
int64_t rowLocalBytes(const Stage &stage) {
  // A part of a concatenation touches only some of its slot.
  double points = 1.0 * stage.rowCount() * stage.extent(stage.unrolled) * stage.extent(stage.inner) *
                  stage.extent(stage.panels) * (stage.hasColumns() ? stage.extent(stage.vector) : 1);
  int64_t bytes = 0;
  for (const Slot &slot : stage.slots)
    bytes += slot.isRowLocal() ? static_cast<int64_t>(std::min<double>(slot.span, points)) * byteSize(slot.dtype) : 0;
  return bytes;
}

/// The fewest of so many parts that are worth a call.
int64_t leastChunk(const Stage &stage, int64_t parts) {
  // The rows over which a product spreads the cost of reading or packing its other operand.
  constexpr int64_t MinProductRows = 128, MinRowsOfBatch = 48;
  int64_t least = 1;
  if (stage.rows.empty() ? stage.hasColumns() : stage.transposed >= 0) {
    least = std::min(4 * stage.lanes, stage.extent(stage.shared().back()));
  } else if (stage.tile && llvm::any_of(stage.panels, [&](int panel) { return stage.termHas(panel); })) {
    // A row goes through a whole batch of products, and so is long.
    least = std::max(MinRowsOfBatch, stage.extent(stage.inner));
  } else if (stage.tile && !stage.rows.empty()) {
    bool isBatched = stage.isBatched();
    int64_t factorBytes = isBatched ? stage.columnCount() * packedPanelBytes(stage) : stage.factorSlot().bytes();
    least = std::min(isBatched ? stage.sharingRows() : stage.rowCount(),
                     (factorBytes > ChunkBytes ? 4 : 1) * MinProductRows);
  }
  return llvm::divideCeil(least, stage.sharedCount() / parts);
}

/// How many of so many parts the launches take at a time, out of `available`.
int64_t stepOf(const Plan &plan, ArrayRef<int> launches, int64_t parts, int64_t available, unsigned columnThreads,
               int64_t chunkBytes) {
  int64_t most = available, least = 1;
  // Without a product, a chunk can be small enough for the first-level cache, and for the processor to fetch the next
  // one while it works on this.
  bool hasProduct = llvm::any_of(launches, [&](int launch) { return plan.launches[launch].stage.tile.has_value(); });
  chunkBytes /= hasProduct ? 1 : 16;
  for (int launch : launches) {
    const Stage &stage = plan.launches[launch].stage;
    int64_t streamed = launches.size() > 1 ? rowLocalBytes(stage) : 0;
    // Alone, a product is cut only so that its first operand stays in the cache from one panel to the next.
    if (launches.size() == 1 && stage.tile && stage.kind != Stage::Pack && stage.columnCount() > columnThreads)
      streamed = stage.termSlot().bytes();
    most = std::min(most, chunkBytes / std::max<int64_t>(streamed / parts, 1));
    least = std::max(least, leastChunk(stage, parts));
  }
  return evenStep(available, std::max(most, least));
}

/// The most parts in which the launches can run one after the other.
int64_t finestParts(const Plan &plan, ArrayRef<int> launches) {
  struct Use {
    int64_t localParts = 0;
    int count = 0;
    bool isWritten = false;
  };
  llvm::SmallDenseMap<int, Use> uses;
  int64_t parts = 0;
  for (int number : launches) {
    const Launch &launch = plan.launches[number];
    parts = std::gcd(parts, launch.stage.sharedCount());
    for (auto [slot, buffer] : llvm::zip(launch.stage.slots, launch.buffers)) {
      Use &use = uses[buffer];
      use = {std::gcd(use.localParts, slot.localParts), use.count + 1, use.isWritten || slot.isWritten};
      if (use.isWritten && use.count > 1)
        parts = std::gcd(parts, use.localParts);
    }
  }
  return parts;
}

/// A buffer that one of a group's launches has touched, and a later one reads.
struct Handover {
  size_t from, to;
  int64_t bytes;
};

/// Those that would not stay in the cache, the largest first.
SmallVector<Handover> findLargeHandovers(const Plan &plan, const Group &group, int64_t chunkBytes) {
  SmallVector<Handover> handovers;
  llvm::SmallDenseMap<int, size_t> firstUsers;
  for (auto [position, number] : llvm::enumerate(group.launches))
    for (auto [slot, buffer] : llvm::zip(plan.launches[number].stage.slots, plan.launches[number].buffers)) {
      if (slot.bytes() / group.parts * group.chunk <= 2 * chunkBytes)
        continue;
      if (size_t first = firstUsers.try_emplace(buffer, position).first->second;
          first != position && !slot.isWritten && slot.isRowLocal())
        handovers.push_back({first, position, slot.bytes()});
    }
  llvm::stable_sort(handovers, [](const Handover &a, const Handover &b) { return a.bytes > b.bytes; });
  return handovers;
}

void chooseStrips(const Plan &plan, Group &group, int64_t chunkBytes) {
  constexpr size_t MaxLaunches = 64;
  // For each launch, the strip that it is in, if that has several.
  std::vector<Strip> owners(group.launches.size());
  for (auto [from, to, bytes] : findLargeHandovers(plan, group, chunkBytes)) {
    Strip strip{.first = owners[from].count ? owners[from].first : from};
    strip.count = std::max(to + 1, owners[to].first + owners[to].count) - strip.first;
    if (strip.count > MaxLaunches)
      continue;
    int64_t parts = finestParts(plan, group.launchesOf(strip));
    if (parts % group.parts || parts == group.parts)
      continue;
    strip.pieces = parts / group.parts;
    strip.step =
        stepOf(plan, group.launchesOf(strip), parts, strip.pieces * group.chunk, group.columnThreads, chunkBytes);
    if (strip.step < strip.pieces * group.chunk)
      std::fill_n(owners.begin() + strip.first, strip.count, strip);
  }
  for (size_t position = 0; position < owners.size(); position += std::max<size_t>(owners[position].count, 1))
    if (owners[position].count)
      group.strips.push_back(owners[position]);
    else if (position && group.strips.back().pieces == 1)
      ++group.strips.back().count;
    else
      group.strips.push_back({.first = position, .count = 1, .step = group.chunk});
}

} // namespace

void chooseChunks(Plan &plan, int64_t chunkBytes) {
  for (Group &group : plan.groups) {
    group.chunk = stepOf(plan, group.launches, group.parts, group.share(), group.columnThreads, chunkBytes);
    chooseStrips(plan, group, chunkBytes);
  }
}

} // namespace gradus
