#pragma once

#include "ir/Primitives.h"
#include "passes/ranks/Split.h"

namespace gradus {

/// The formulas between a whole tensor and one rank's share of it. Rank r has the `ownRows` rows from `r * ownRows`.
/// Any of those past the batch's end repeat its last row, so that all ranks run one graph on valid input.
class Shares {
public:
  /// `rank` is a 0-d `Long`. Builds what the formulas have in common at its builder's cursor.
  Shares(Val rank, int64_t ranks, int64_t rows);

  /// A size or an offset along the axis of a split, in a share.
  int64_t scaled(int64_t size) const { return size / rows * ownRows; }
  Type typeOf(const Type &whole, Split split) const;

  Val cut(Val whole, Split split) const;
  /// `cut` for an `iota`, which need not be made first.
  Val indices(int64_t size, Split split) const;
  Val gather(Val share, Split split) const;
  /// `fill` in place of the repeated rows, before a sum over all ranks' rows.
  Val withoutRepeats(Val share, Split split, Scalar fill) const;

  /// Combines a value of each rank.
  Val combine(Val term, Combine how) const;
  /// Terms that add up to a value which every rank has.
  Val asTerm(Val whole) const { return where(rank == 0, whole, 0); }

private:
  Val stack(Val own) const;

  Val rank;
  int64_t ranks;
  int64_t rows;
  int64_t ownRows;
  /// For each of the rank's rows: whether it is no repeat, and its place in the batch.
  Val isCounted;
  Val places;
};

} // namespace gradus
