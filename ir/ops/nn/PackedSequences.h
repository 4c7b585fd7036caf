#pragma once

#include "ir/ops/nn/Layers.h"

namespace gradus {

/// Relates PyTorch's packed rows, which hold for each step the sequences still running, to a grid of all steps by all
/// sequences.
class Packing {
public:
  /// `batchSizes` counts the rows of each step.
  Packing(Val batchSizes, const Dim &sequences);

  /// A `Bool` [steps, sequences]. Steps past the longest sequence may be included, so that their number is static.
  Val isActive;

  /// From packed rows to [steps, sequences, ...].
  Val unpack(Val rows, Scalar fill) const;
  /// The inverse, for this many packed rows.
  Val pack(Val grid, const Dim &rowCount) const;

private:
  Val counts;
};

} // namespace gradus
