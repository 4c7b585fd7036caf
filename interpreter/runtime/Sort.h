#pragma once

#include "interpreter/runtime/Transfer.h"

namespace gradus::runtime {

/// Stores the stable order of each row of 64-bit keys. It needs no generated code: the time goes into the comparisons.
struct Sort {
  List<Loop> rows; ///< Innermost first.
  Loop axis;
  int32_t keySlot;
  int32_t orderSlot;
  int32_t isFloating;
  int32_t isDescending;
};

int64_t sortScratchBytes(int64_t length);
void runSort(Tables tables, const Sort &sort, std::byte *const *slots, int64_t rowBegin, int64_t rowEnd,
             std::byte *scratch);

} // namespace gradus::runtime
