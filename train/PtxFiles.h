#pragma once

#include "interpreter/Backend.h"
#include "train/StepPlan.h"

namespace gradus {

/// Writes the PTX that a GPU would run for a step into `directory`, and gives the file's path. Throws a `Diagnostic`.
std::string writePtx(StepGraph step, const StepShape &shape, const State &state, StringRef directory);

} // namespace gradus
