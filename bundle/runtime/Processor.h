#pragma once

#include "bundle/runtime/Image.h"

namespace gradus::runtime {

/// Why this processor cannot run kernels that use `features`; null if it can.
const char *refuseProcessor(Tables tables, List<Feature> features);

} // namespace gradus::runtime
