#pragma once

#include "bundle/BundleOptions.h"

namespace gradus {

/// Compiles a training step ahead of time, and writes the object file and its header. A refusal changes no file.
Error writeBundle(const BundleOptions &options);

} // namespace gradus
