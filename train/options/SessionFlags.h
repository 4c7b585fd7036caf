#pragma once

#include "train/SessionOptions.h"
#include "train/options/Flags.h"

namespace gradus {

inline constexpr Flag StepsFlag{"steps", "N", "The length of the run in updates, taken or skipped"};

/// The options that any training has, wherever its batches come from.
FlagList sessionFlags();
/// Also reads the graphs that they name, as of `opVersion` if they have no `version` line.
SessionOptions readSession(const Flags &flags, std::shared_ptr<const Graph> graph, std::optional<int64_t> opVersion);

} // namespace gradus
