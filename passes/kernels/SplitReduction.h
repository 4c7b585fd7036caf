#pragma once

#include "ir/Builder.h"

namespace gradus {

/// Rewrites a long reduction or product over `axis` as one for each of several parts of that axis, then
/// one over the parts. `order` is the result's order of axes in memory, and a part's length is a multiple of
/// `granule`. Nothing if that would gain nothing.
std::optional<Val> splitReduction(Val result, int64_t axis, ArrayRef<int64_t> order, int64_t granule = 1);

} // namespace gradus
