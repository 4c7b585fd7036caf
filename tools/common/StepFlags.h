#pragma once

#include "passes/step/StepOptions.h"

namespace gradus {

/// The optimizer, schedule, clipping, scaling, accumulation, group, freeze and loss-name options of the command line,
/// checked. A tool that calls this has those options. `precision` decides the default loss scale, and is copied in.
/// Left for the caller: `parameters`, `seed`, `isStepFed` and `optimizer.schedule.totalSteps`.
Expected<StepOptions> stepOptionsFromFlags(const MixedPrecisionOptions &precision);

/// The options that decide a run's numbers, by their flags' names, for telling what differs on resuming.
std::vector<std::pair<std::string, std::string>> describeAsFlags(const StepOptions &options);

} // namespace gradus
