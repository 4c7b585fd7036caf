#include "passes/kernels/Partition.h"

#include "llvm/ADT/DenseSet.h"

#include <cmath>

namespace gradus {
namespace {

/// Whether threads should share out a product's columns, which keeps each thread with its part of a large weight.
bool prefersColumns(const Stage &stage, int readersOfFactor) {
  const Slot &term = stage.termSlot();
  const Slot &factor = stage.factorSlot();
  const Index &stored = stage.stores[0].index;
  if (!stage.panels.empty() && stored.factorOf(stage.panels[0]) > stored.factorOf(stage.rows[0]))
    return true;
  // Every core's cache can hold a small recurrent weight, and the steps then need no barrier.
  constexpr int64_t MaxResidentBytes = 3 * ChunkBytes, MinRows = 8;
  if (readersOfFactor > 2 && factor.bytes() <= MaxResidentBytes && stage.rowCount() >= MinRows)
    return false;
  return !factor.isRowLocal() && factor.bytes() > std::max(term.bytes(), ChunkBytes / 4);
}

/// Decides whether threads go down a stage's rows or across its columns.
class Ownership {
public:
  explicit Ownership(const Plan &plan) {
    for (const Launch &launch : plan.launches) {
      const Stage &stage = launch.stage;
      if (stage.tile && stage.kind != Stage::Pack)
        ++readers[stage.factorSlot().value];
      if (takesPartsOfWeight(stage))
        halved.insert(stage.factorSlot().value);
    }
  }

  /// The threads that would best lie side by side across a stage's columns.
  double idealColumnThreads(const Stage &stage, unsigned threads) const {
    if (takesPartsOfWeight(stage))
      return std::max(1.0 * threads / stage.extent(stage.rows[0]), 1.0);
    if (!stage.tile || updatesHalvedRows(stage))
      return 1;
    return prefersColumns(stage, readers.lookup(stage.factorSlot().value)) ? threads : 1;
  }

private:
  /// Whether its epilogue has a weight whose halves are rows. Blocks would be its panels.
  bool updatesHalvedRows(const Stage &product) const {
    return product.panels.empty() && llvm::any_of(product.slots, [&](const Slot &slot) {
             return halved.contains(slot.value) && &slot != &product.factorSlot();
           });
  }

  /// How many products multiply by each tensor.
  llvm::DenseMap<const Value *, int> readers;
  llvm::DenseSet<const Value *> halved;
};

Group partition(const Stage &stage, unsigned available, const Ownership &ownership) {
  unsigned threads = stage.usefulThreads(available);
  if (stage.shared().empty())
    return {};
  if (stage.rows.empty())
    return {.parts = stage.columnCount(),
            .rowThreads = static_cast<unsigned>(
                std::min<int64_t>(threads, llvm::divideCeil(stage.columnCount(), stage.columnStep())))};
  int64_t columns = llvm::divideCeil(stage.columnCount(), stage.columnStep());
  Group best;
  double bestScore = 0, ideal = ownership.idealColumnThreads(stage, threads);
  for (unsigned across = 1; across <= std::min<int64_t>(threads, columns); ++across) {
    auto down = static_cast<unsigned>(std::min<int64_t>(threads / across, stage.rowCount()));
    double leaning = std::pow(std::min(across / ideal, ideal / across), 0.2);
    double score = leaning * down * balance(stage.rowCount(), down) * across * balance(columns, across);
    if (score > bestScore) {
      bestScore = score;
      best = {.parts = stage.rowCount(), .rowThreads = down, .columnThreads = across};
    }
  }
  // The coarsest parts that keep the threads busy have the most buffers to themselves.
  best.parts = 1;
  for (int row : stage.rows)
    if (best.parts == 1 || balance(best.parts, best.rowThreads) < 0.9 * balance(stage.rowCount(), best.rowThreads))
      best.parts *= stage.extent(row);
  return best;
}

} // namespace

bool takesPartsOfWeight(const Stage &stage) {
  return stage.tile && stage.isBatched() && !stage.factorSlot().value->node() &&
         stage.factorSlot().bytes() > stage.termSlot().bytes();
}

std::vector<Group> partitionEach(const Plan &plan, unsigned threads) {
  Ownership ownership(plan);
  std::vector<Group> groups;
  groups.reserve(plan.launches.size());
  for (const Launch &launch : plan.launches)
    groups.push_back(partition(launch.stage, threads, ownership));
  return groups;
}

} // namespace gradus
