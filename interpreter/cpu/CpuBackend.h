#pragma once

#include "interpreter/Backend.h"

namespace gradus {

class Region;
struct Machine;
struct Plan;

/// Compiles every node of static sizes to vector code for this processor. Nodes whose sizes the data decide are left
/// to the reference interpreter.
Expected<std::unique_ptr<Backend>> createCpuBackend(const BackendOptions &options);

/// For tests, which choose the machine, look at the plans and guard their buffers.
using RegionMaker = std::function<std::unique_ptr<Region>(Plan)>;
std::unique_ptr<Backend> createCpuBackend(Machine machine, const BackendOptions &options, RegionMaker makeRegion);

} // namespace gradus
