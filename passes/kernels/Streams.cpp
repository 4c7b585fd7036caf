#include "passes/kernels/Streams.h"

#include "llvm/ADT/MapVector.h"

namespace gradus {
namespace {

constexpr int64_t JumpLead = 1 << 10, ChunkLead = 8 << 10, MaxReadAhead = 256 << 10;
/// As much as the last cache of most processors holds.
constexpr int64_t MinBypassingBytes = 32 << 20;

/// The bytes of a slot that a stage has in use at once.
int64_t bytesInUse(const Stage &stage, int slot) {
  int64_t reach = 0;
  for (const Expr &expr : stage.exprs)
    if (expr.kind == Expr::Load && expr.source == slot) {
      Index index = expr.index;
      for (int row : stage.rows)
        index.drop(row);
      int64_t swept = 0;
      if (stage.sweep) {
        swept =
            std::min(std::abs(index.factorOf(stage.inner[stage.sweep->level])), MaxElements) * (stage.sweep->step - 1);
        for (int variable : ArrayRef(stage.inner).take_front(stage.sweep->level + 1))
          index.drop(variable);
      }
      reach = std::max(reach, stage.rangeOf(index).high + swept);
    }
  return std::min(reach, MaxElements) * byteSize(stage.slots[slot].dtype);
}

bool isStream(const Slot &slot, const Buffer &buffer) {
  return slot.isRowLocal() && !slot.bypassesCache && slot.isHuge() && !buffer.isFleeting();
}

bool canReadAhead(const Stage &stage) {
  return (stage.kind == Stage::Map || stage.kind == Stage::Reduce) && !stage.transform && stage.transposed < 0 &&
         !stage.rows.empty() && stage.vector >= 0;
}

void bypassCaches(Plan &plan, const Group &group) {
  llvm::SmallDenseMap<int, int> uses;
  for (int launch : group.launches)
    for (int buffer : plan.launches[launch].buffers)
      ++uses[buffer];
  for (int number : group.launches) {
    Launch &launch = plan.launches[number];
    if (launch.stage.tile || launch.stage.kind == Stage::Scatter)
      continue;
    for (auto [slot, buffer] : llvm::zip(launch.stage.slots, launch.buffers))
      slot.bypassesCache = slot.isWritten && slot.bytes() >= MinBypassingBytes && uses[buffer] == 1 &&
                           !plan.buffers[buffer].isFleeting() && !plan.buffers[buffer].isInMessage;
  }
}

/// A stage with windows or sweeps asks for what it reads.
void foreseeJumps(Plan &plan, Launch &launch) {
  Stage &stage = launch.stage;
  bool takesWindows = !stage.unrolled.empty() && stage.extent(stage.inner) <= MaxBlockedTaps * MaxBlockedTaps;
  if (!canReadAhead(stage) || !stage.hasColumns() || !(stage.sweep || takesWindows))
    return;
  for (auto [index, slot, buffer] : llvm::enumerate(stage.slots, launch.buffers))
    if (!slot.isWritten && isStream(slot, plan.buffers[buffer]))
      if (int64_t distance = bytesInUse(stage, index) + JumpLead; distance <= MaxReadAhead)
        slot.readAhead = distance;
}

/// Other cores may have read the weight that an update changes, and must give up each line first.
void claimState(Plan &plan, Launch &launch) {
  constexpr int64_t MinBytes = 32 << 10, Lead = 2 << 10;
  Stage &stage = launch.stage;
  if (stage.kind != Stage::Map || !stage.hasColumns() || stage.transposed >= 0)
    return;
  for (auto [slot, buffer] : llvm::zip(stage.slots, launch.buffers))
    if (slot.isWritten && slot.isRowLocal() && slot.bytes() >= MinBytes && !slot.bypassesCache &&
        plan.buffers[buffer].place == Buffer::Captured)
      slot.readAhead = Lead;
}

/// The parts of a weight's gradient are too long to be asked for whole, and are read across their rows.
bool streamTerms(Plan &plan, Launch &launch) {
  Stage &stage = launch.stage;
  constexpr int64_t MinTerms = 192, MaxRowBytes = 2 << 10;
  if (!stage.tile || !stage.isBatched() || stage.inner.size() != 1 || stage.extent(stage.inner) < MinTerms ||
      stage.columnCount() == 1)
    return false;
  const Expr &term = stage.exprs[stage.accumulators[0].term];
  stage.tile->streamsTerms = term.index.factorOf(stage.rows.back()) == 1 &&
                             term.index.factorOf(stage.inner[0]) * byteSize(term.dtype) <= MaxRowBytes &&
                             isStream(stage.termSlot(), plan.buffers[launch.buffers[term.source]]);
  return stage.tile->streamsTerms;
}

/// The memory would rest while a group computes on a chunk that it has. So its longest stages ask for the next chunk.
void fetchNextChunk(Plan &plan, const Group &group) {
  SmallVector<std::pair<Launch *, double>> hosts; // With the cycles that they have to spare.
  llvm::SmallMapVector<int, Slot, 8> streams;
  for (int number : group.launches) {
    Launch &launch = plan.launches[number];
    if (canReadAhead(launch.stage))
      hosts.emplace_back(&launch, launch.stage.cycles);
    for (auto [slot, buffer] : llvm::zip(launch.stage.slots, launch.buffers))
      if (isStream(slot, plan.buffers[buffer]))
        streams.try_emplace(buffer, slot);
  }
  for (auto &[buffer, slot] : streams) {
    int64_t chunkBytes = slot.bytes() / group.parts * group.chunk;
    // A product that is alone has all the cache, and asks for its results itself.
    bool isAlone = group.launches.size() == 1;
    if (hosts.empty() || slot.readAhead || chunkBytes > MaxReadAhead / (isAlone ? 1 : 4) || (isAlone && slot.isWritten))
      continue;
    constexpr double CyclesPerByte = 0.08;
    auto &[host, spare] = *llvm::max_element(hosts, llvm::less_second());
    spare -= CyclesPerByte * slot.bytes();
    slot.readAhead = std::max(chunkBytes, ChunkLead);
    host->stage.slots.push_back(slot);
    host->buffers.push_back(buffer);
  }
}

} // namespace

void chooseStreams(Plan &plan) {
  for (const Group &group : plan.groups) {
    bypassCaches(plan, group);
    if (group.columnThreads > 1)
      continue;
    for (int launch : group.launches) {
      foreseeJumps(plan, plan.launches[launch]);
      if (group.rowThreads > 1)
        claimState(plan, plan.launches[launch]);
    }
    if (group.launches.size() == 1 && streamTerms(plan, plan.launches[group.launches[0]]))
      continue;
    if ((group.launches.size() > 1 || plan.launches[group.launches[0]].stage.tile) && group.chunk < group.share())
      fetchNextChunk(plan, group);
  }
}

} // namespace gradus
