#pragma once

#include "interpreter/Backend.h"

namespace gradus {

/// Compiles every node of static sizes to vector code for this processor. Branches, loops and nodes whose sizes the
/// data decide are left to the reference interpreter.
Expected<std::unique_ptr<Backend>> createCpuBackend(const BackendOptions &options);

} // namespace gradus
