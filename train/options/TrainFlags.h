#pragma once

#include "train/TrainOptions.h"
#include "train/options/Flags.h"

namespace gradus {

/// The options of `gradus-train`: those of a session, and those for its data and its files.
FlagList trainFlags();
/// As `readSession`.
TrainOptions readTraining(const Flags &flags, std::shared_ptr<const Graph> graph, std::optional<int64_t> opVersion);

} // namespace gradus
