#pragma once

#include "ir/Val.h"

namespace gradus {

/// For sizes that must be equal: whether they are known to differ. Where only the run can tell, this appends a check
/// that fails then, since the primitives would broadcast a size that turns out to be 1.
bool mismatched(const Dim &size, const Dim &wanted);

} // namespace gradus
