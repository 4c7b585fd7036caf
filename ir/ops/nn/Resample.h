#pragma once

#include "ir/ops/nn/Layers.h"

namespace gradus {

/// One term of an element that `resample` makes.
struct Tap {
  int64_t source;
  double weight;
};
using Taps = SmallVector<Tap, 4>;

/// Gives `axis` a new size: element i is the weighted sum that `tapsOf(i)` lists. The gradient is again such a sum, so
/// neither direction scatters.
Val resample(Val x, int64_t axis, int64_t size, function_ref<Taps(int64_t)> tapsOf);

/// For a filter that reads all of an axis that is not empty: refuses a table past the limit before any row is listed,
/// since one row may be as long as the axis.
void requireWeightForEachSource(Val x, int64_t axis, int64_t size);

} // namespace gradus
