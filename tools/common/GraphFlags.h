#pragma once

#include "train/files/Overwriting.h"
#include "upgraders/Registry.h"

// A tool that calls any of these has the options `--op-version` and `--upgraders`.

namespace gradus {

/// The version of a graph that has no `version` line, if one was given.
std::optional<int64_t> opVersionFromFlags();

/// The built-in upgraders, and those in the user's files.
Expected<UpgraderRegistry> upgradersFromFlags();

/// Those files, which no output may replace.
std::vector<FileRole> upgraderFilesFromFlags();

/// Reads, verifies and upgrades the graph at `path`.
Expected<std::unique_ptr<Graph>> loadCurrentGraph(StringRef path);

} // namespace gradus
