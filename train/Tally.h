#pragma once

#include "ir/Support.h"

namespace gradus {

/// Sums over the batches since the last report. A checkpoint holds it, so that the next report is the same whether
/// or not the run was stopped.
struct Tally {
  int64_t batches = 0;
  /// Of the loss, then of each metric.
  std::vector<double> sums;
  /// The first parameter whose gradient overflowed.
  std::string overflowed;

  double mean(size_t index) const { return sums[index] / static_cast<double>(batches); }

  /// Keeps the number of sums.
  void clear() { *this = {0, std::vector<double>(sums.size()), {}}; }

  void add(const Tally &other) {
    batches += other.batches;
    for (auto [sum, more] : llvm::zip(sums, other.sums))
      sum += more;
    if (overflowed.empty())
      overflowed = other.overflowed;
  }
};

} // namespace gradus
