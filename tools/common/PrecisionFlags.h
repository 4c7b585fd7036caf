#pragma once

#include "passes/MixedPrecision.h"

namespace gradus {

/// Reads `--precision`, `--precision-level` and `--keep-fp32`. A tool that calls this has those options. `precision` is
/// for a command line that names none. `isPrecisionNative` is left for the caller, who knows the backend.
MixedPrecisionOptions precisionFromFlags(DType precision = DType::Float);

} // namespace gradus
