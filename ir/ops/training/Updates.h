#pragma once

#include "ir/Primitives.h"

// The formulas of SGD, shared by its operators and the optimizer pass. Each computes in the `computeType` of the
// parameter and rounds once. `rate` has one element.

namespace gradus {

/// `gradient + weightDecay * parameter`.
Val withWeightDecay(Val gradient, Val parameter, double weightDecay);
/// `parameter - rate * direction`.
Val descend(Val parameter, Val direction, Val rate);

struct MomentumStep {
  Val parameter;
  Val velocity;
};
MomentumStep descendWithMomentum(Val parameter, Val velocity, Val gradient, Val rate, double momentum, bool nesterov);

/// Combines `values[i]` into `table[rows[i]]`, in order. `rows` is a vector, and is not checked.
Val scatterRows(Val table, Val rows, Val values, Combine combine = Combine::Add);
/// `descend` for a gradient that is `values` at `rows`, and zero elsewhere.
Val descendRows(Val parameter, Val rows, Val values, Val rate);
/// `parameter` with `rows` rounded anew from its master.
Val refreshRows(Val parameter, Val master, Val rows);

/// Finds the repeats in a vector of row numbers, with no size that the data decide.
class RowGroups {
public:
  explicit RowGroups(Val rows);
  /// For each entry, the position of the first one with its row.
  Val firsts() const { return first; }
  /// Sums each row's `values`, in order, into its first entry. The other entries get zeros.
  Val sum(Val values) const;

private:
  Val first;
};

/// The overload that the declared types of a parsed node choose; null if there is none.
const Operator *operatorFor(const Node &node);

/// The verifier's rules for a `gradus::` node: an update is in place, and multi-precision has a master.
Error verifyUpdate(const Node &node);

} // namespace gradus
