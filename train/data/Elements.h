#pragma once

#include "ir/Tensor.h"

namespace gradus {

/// Copies `count` elements from one type to another of the same category. `from` need not be aligned.
using Converter = void (*)(const std::byte *from, std::byte *to, int64_t count);
Converter converterBetween(DType from, DType to);

/// Whether no element is NaN or infinite.
bool isFinite(const Tensor &tensor);

} // namespace gradus
