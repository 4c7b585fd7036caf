#pragma once

#include "interpreter/runtime/Support.h"

namespace gradus::runtime {

/// One loop of a nest that reads one tensor and writes another. The strides count elements.
struct Loop {
  int64_t trips;
  int64_t fromStride;
  int64_t toStride;
};

/// Each loop of a transfer has at least two trips, or is the only one.
inline constexpr int64_t MaxTransferLoops = 64;

/// Copies a tensor from one layout into another: part `index` of `count` of the first loop's trips.
void transfer(Span<Loop> loops, int64_t elementBytes, const std::byte *from, std::byte *to, unsigned index = 0,
              unsigned count = 1);

} // namespace gradus::runtime
