#pragma once

#include "interpreter/Backend.h"

namespace gradus {

/// Runs on the first visible NVIDIA GPU. Fails if there is no driver or no such device.
Expected<std::unique_ptr<Backend>> createCudaBackend(const BackendOptions &options);

/// The PTX that the cuda backend runs for a specialized graph, if the libraries take all they are offered. Needs no
/// GPU, and asks `state`, which may be any backend's, only for names.
Expected<std::string> compileToPtx(std::unique_ptr<Graph> graph, const State &state);

} // namespace gradus
