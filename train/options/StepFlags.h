#pragma once

#include "passes/step/StepOptions.h"
#include "train/options/Flags.h"

namespace gradus {

/// The optimizer, schedule, clipping, scaling, accumulation, group, freeze and loss-name options.
FlagList stepFlags();
/// `precision` decides the default loss scale, and is copied in. Left for the caller: `parameters`, `seed`, `isStepFed`
/// and `optimizer.schedule.totalSteps`.
StepOptions readStep(const Flags &flags, const MixedPrecisionOptions &precision);
/// The values of those options and of the precision's, for telling what differs on resuming.
api::Options describe(const StepOptions &options);

} // namespace gradus
