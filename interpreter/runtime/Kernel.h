#pragma once

#include "interpreter/runtime/System.h"

namespace gradus {

/// A compiled stage. It takes a pointer for each slot, a range of rows and one of columns, and memory of the calling
/// thread's own for its tiles.
using Kernel = void (*)(std::byte *const *slots, int64_t rowBegin, int64_t rowEnd, int64_t columnBegin,
                        int64_t columnEnd, std::byte *scratch);

} // namespace gradus
