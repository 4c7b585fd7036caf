#pragma once

#include "ir/ops/nn/Layers.h"

namespace gradus {

/// How often each row of a table is among a vector of indices.
Val countLookups(Val table, Val indices, DType dtype);

/// Whether a table's rows are looked up so often that work on them is better done on the table.
bool isLookedUpOften(Val table, const Dim &lookups);

/// `affine` of a matrix, plus `secondBias`. If its rows were looked up often in a table, this multiplies that table and
/// looks them up there, which spares most of the arithmetic of the gradients too.
Val affineOfRows(Val rows, Val weight, OptionalVal bias, OptionalVal secondBias = {});

} // namespace gradus
