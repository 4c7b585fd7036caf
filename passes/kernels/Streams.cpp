#include "passes/kernels/Streams.h"

namespace gradus {

/// The bytes of a slot that a stage has in use at once.
static int64_t bytesInUse(const Stage &stage, int slot) {
  int64_t reach = 0;
  for (const Expr &expr : stage.exprs)
    if (expr.kind == Expr::Load && expr.source == slot) {
      Index index = expr.index;
      for (int row : stage.rows)
        index.drop(row);
      int64_t swept = 0;
      if (stage.sweep) {
        swept = std::abs(index.factorOf(stage.inner[stage.sweep->level])) * stage.sweep->step;
        for (int variable : ArrayRef(stage.inner).take_front(stage.sweep->level + 1))
          index.drop(variable);
      }
      reach = std::max(reach, stage.rangeOf(index).high + swept);
    }
  return reach * byteSize(stage.slots[slot].dtype);
}

void chooseStreams(Plan &plan) {
  constexpr int64_t MinBytes = 2 << 20, Lead = 8 << 10, MaxReadAhead = 256 << 10;
  for (const Group &group : plan.groups)
    for (int number : group.launches) {
      Launch &launch = plan.launches[number];
      Stage &stage = launch.stage;
      bool takesWindows = !stage.unrolled.empty() && stage.extent(stage.inner) <= MaxBlockedTaps * MaxBlockedTaps;
      if (stage.transform || stage.rows.empty() || !stage.hasColumns() || group.columnThreads > 1 ||
          !(stage.sweep || takesWindows))
        continue;
      for (auto [index, slot, buffer] : llvm::enumerate(stage.slots, launch.buffers))
        if (slot.isRowLocal && slot.bytes() >= MinBytes && plan.buffers[buffer].place != Buffer::Chunk)
          if (int64_t distance = bytesInUse(stage, index) + Lead; distance <= MaxReadAhead)
            slot.readAhead = distance;
    }
}

} // namespace gradus
