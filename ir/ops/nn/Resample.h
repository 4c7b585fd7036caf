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

} // namespace gradus
