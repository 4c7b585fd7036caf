#pragma once

#include "train/TrainOptions.h"

namespace gradus {

/// The command line of `gradus-train`, checked, with its graphs read. Throws a `Diagnostic`.
TrainOptions trainOptionsFromFlags();

} // namespace gradus
