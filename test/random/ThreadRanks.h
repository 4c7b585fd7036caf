#pragma once

#include "interpreter/Backend.h"
#include "interpreter/Communicator.h"

#include <functional>

namespace gradus::test {

/// A backend that shares each graph out among `count` ranks, which are threads with a backend from `create` each. The
/// batch is the feeds that have as many rows as the first. It fails if the ranks do not all get the same bits.
std::unique_ptr<Backend> createThreadRanks(int64_t count,
                                           const std::function<std::unique_ptr<Backend>(Communicator &)> &create);

} // namespace gradus::test
