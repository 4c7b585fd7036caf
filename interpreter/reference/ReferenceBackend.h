#pragma once

#include "interpreter/Backend.h"

namespace gradus {

/// Runs each primitive by its definition (`ir/Evaluate.h`). Only tasks use more than one thread.
Expected<std::unique_ptr<Backend>> createReferenceBackend(const BackendOptions &options);

} // namespace gradus
