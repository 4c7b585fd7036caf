#pragma once

#include "ir/Graph.h"

namespace gradus {

/// The input that a shared graph gains: the rank's number, as a 0-d `Long`.
inline constexpr StringRef RankName = "gradus.rank";

/// The rows that each rank is fed. Rank r has those from `r` times as many, with the batch's last in place of any that
/// are past its end.
inline int64_t rowsOfRank(int64_t rows, int64_t ranks) { return (rows + ranks - 1) / ranks; }

struct SharingOptions {
  int64_t ranks = 1;
  /// The inputs whose first axis is the batch.
  std::vector<std::string> batch;
  /// The state of which each rank keeps only a term: the sums over micro-batches, which are zero between steps.
  std::vector<std::string> terms;
};

/// Turns a specialized graph for a whole batch, such as a training step, into one that each of several ranks runs on
/// its own rows. Every rank gets the results and the state that the graph gave, up to rounding, with equal bits.
///   %g : Float(1, 8) = reduce[axes=[0]](%x : Float(6, 8))
/// becomes, for 3 ranks,
///   %t : Float(1, 8) = reduce[axes=[0]](%x : Float(2, 8)); %g = all_reduce[ranks=3](%t)
/// What couples rows in any other way gets them by `gradus::all_gather`. Each collective comes as early as it can, and
/// what no collective needs comes after them all. Writes to the batch are dropped.
Error shareBatch(Graph &graph, const SharingOptions &options);

} // namespace gradus
