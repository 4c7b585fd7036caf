#pragma once

#include "ir/Primitives.h"

namespace gradus {

/// Whether a table's rows are looked up so often that work on them is better done on the table.
bool isLookedUpOften(Val table, const Dim &lookups);

/// `map(x)`, for a costly `map` that takes each row along the last axis alone. If the rows were looked up often in a
/// table, it maps that table and looks them up there, which spares most of the arithmetic of the gradients too.
Val mapRows(Val x, function_ref<Val(Val)> map);

} // namespace gradus
