#pragma once

#include "passes/kernels/Stage.h"

namespace gradus {

int64_t sortScratchBytes(const Stage &stage);
/// Runs a range of a sort's rows. It needs no generated code: the time goes into the comparisons.
void runSort(const Stage &stage, std::byte *const *slots, int64_t rowBegin, int64_t rowEnd, std::byte *scratch);

} // namespace gradus
