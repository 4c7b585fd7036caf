#pragma once

#include "passes/MixedPrecision.h"
#include "train/options/Flags.h"

namespace gradus {

FlagList precisionFlags();
/// `precision` is for options that name none. `isPrecisionNative` is left for the caller, who knows the backend.
MixedPrecisionOptions readPrecision(const Flags &flags, DType precision = DType::Float);
/// The options that give these values.
api::Options describe(const MixedPrecisionOptions &options);

} // namespace gradus
