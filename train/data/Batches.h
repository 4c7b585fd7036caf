#pragma once

#include "train/data/Column.h"

#include <functional>

namespace gradus {

/// The rows of one batch: `count` positions from `first` in an epoch's order.
struct Batch {
  int64_t epoch;
  int64_t first;
  int64_t count;
  /// It stands in for the positions past it, which only a rank's share has.
  int64_t last = INT64_MAX;

  /// The `rows` that a rank is fed, as `shareBatch` takes them.
  Batch shareOf(int64_t rank, int64_t rows) const { return {epoch, first + rank * rows, rows, first + count - 1}; }
};

/// Cuts a data set into batches, epoch after epoch. A batch depends on nothing but its number, so a run's place in the
/// data is its step count.
struct BatchPlan {
  int64_t rows = 1;
  /// At most `rows`.
  int64_t batchSize = 1;
  bool dropLast = false;
  /// Without one, rows come in order.
  std::optional<int64_t> shuffleSeed;

  /// The rows of an epoch's last batch if that is short, else 0.
  int64_t shortSize() const { return dropLast ? 0 : rows % batchSize; }
  int64_t batchesPerEpoch() const { return rows / batchSize + (shortSize() > 0); }
  Batch batch(int64_t number) const;
  /// Fills `list` with the batch's rows in the data set, from its position `first` on.
  void listRows(const Batch &batch, int64_t first, llvm::MutableArrayRef<int64_t> list) const;
};

/// The feeds of one program, for batches of one size. Loading a batch allocates nothing.
class Feeder {
public:
  using Work = function_ref<void(unsigned index, unsigned count)>;
  /// Calls the work once for each index, on threads of its choice, and waits for all.
  using Threads = std::function<void(Work)>;

  /// A null column stands for a feed that the caller sets.
  Feeder(ArrayRef<const Column *> columns, const BatchPlan &plan, int64_t batchRows, Threads threads = {});

  /// The feeds stay valid until the next call.
  llvm::MutableArrayRef<Tensor> load(const Batch &batch);

private:
  struct Source {
    const Column *column;
    size_t position;
    Tensor buffer;
    bool isGathered = false;
  };

  void gather(const Batch &batch, int64_t begin, int64_t end);

  BatchPlan plan;
  Threads threads;
  std::vector<Source> sources;
  std::vector<Tensor> feeds;
  std::vector<int64_t> rows;
};

} // namespace gradus
