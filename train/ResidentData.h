#pragma once

#include "train/StepGraph.h"
#include "train/data/Dataset.h"

namespace gradus {

/// The input that `keepDataInState` adds: the numbers of a batch's rows, as `Long`.
inline constexpr StringRef RowsName = "gradus.rows";

/// Moves the columns that the backend wants into `state`, once for all graphs, and makes the graph take its batch of
/// `rows` from there. Throws a `Diagnostic`.
void keepDataInState(StepGraph &step, const Dataset &data, int64_t rows, Backend &backend, State &state);

} // namespace gradus
