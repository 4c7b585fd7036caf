#pragma once

#include "ir/Val.h"
#include "passes/step/StepOptions.h"

namespace gradus {

/// The 0-d `Double` that the base rate is multiplied by, after `step` steps.
Val scheduleFactor(const Schedule &schedule, Val step);

} // namespace gradus
