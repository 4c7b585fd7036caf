#pragma once

#include "passes/kernels/KnownLayouts.h"

namespace gradus {

/// A small batch spends much of its step on a weight's way between cores: the forward product, the input's gradient and
/// the update would each share it out along another axis. So the product that sums along the weight's outermost axis in
/// memory becomes one for each half of that axis, and their sum. The other two are shared out along it.
///
/// `result` is a tiled product whose second operand is a weight with a layout; `order` is its order of axes in memory.
/// Nothing if halving would gain nothing.
std::optional<Val> halveProduct(Val result, ArrayRef<int64_t> order, KnownLayouts &known);

} // namespace gradus
