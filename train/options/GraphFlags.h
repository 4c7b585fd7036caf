#pragma once

#include "train/files/Overwriting.h"
#include "train/options/Flags.h"
#include "upgraders/Registry.h"

namespace gradus {

inline constexpr Flag UpgradersFlag{"upgraders", "FILE", "A file of your own upgraders for old operators; may repeat"};

/// The built-in upgraders, and those in the user's files.
UpgraderRegistry readUpgraders(const Flags &flags);

/// Those files, which no output may replace.
std::vector<FileRole> upgraderFiles(const Flags &flags);

/// `graph` if it is current, else a copy that those upgraders have made so.
std::shared_ptr<const Graph> upgraded(std::shared_ptr<const Graph> graph, const Flags &flags);

/// The current form of the graph in the file that `flag` names; null if it names none.
std::shared_ptr<const Graph> readGraphFile(const Flags &flags, const Flag &flag, std::optional<int64_t> opVersion);

} // namespace gradus
