#pragma once

#include "ir/Builder.h"

namespace gradus {

/// Rewrites a long reduction or product over `axis` as one for each of several parts of that axis, then
/// one over the parts. `order` is the result's order of axes in memory, and a part's length is a multiple of
/// `granule`. Nothing if that would gain nothing.
std::optional<Val> splitReduction(Val result, int64_t axis, ArrayRef<int64_t> order, int64_t granule = 1);

/// The product or reduction `result` as one for each part, and a reduction of those. `operands` stand for its own, and
/// have a new axis at `axis` that counts the parts. `order` is the result's order of axes in memory.
Val reduceInParts(Val result, const Vals &operands, int64_t axis, ArrayRef<int64_t> order);

} // namespace gradus
