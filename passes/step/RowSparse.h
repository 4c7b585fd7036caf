#pragma once

#include "ir/Primitives.h"

namespace gradus {

/// A gradient that is zero but for `values[i]` added to row `rows[i]`. Rows may repeat.
struct RowSparse {
  Val rows;
  /// In the `computeType` of the gradient.
  Val values;

  /// Recognises scatters into zeros along the first axis, under sums, reshapes, conversions and scalar factors. Gives
  /// nothing for a list that is as long as the table is high, since the dense gradient is then the cheaper one.
  static std::optional<RowSparse> of(Val gradient);

  /// The same gradient with each row's sum in one entry, and zeros in its repeats: fit for what is not linear.
  RowSparse merged() const;
  /// The form that `of` recognises.
  Val toDense(const Dims &sizes) const;
};

/// The one element that `x` is broadcast from, as a view of some rank; else null.
Val broadcastElement(Val x);
/// The vector of rows that a scatter along the first axis adds whole rows at; null if `x` is anything else.
Val scatteredRows(Val x);

} // namespace gradus
