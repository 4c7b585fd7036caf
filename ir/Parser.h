#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Reads the text of `docs/format.md`. `assumedVersion` is the version of a text with no `version` line.
Expected<std::unique_ptr<Graph>> parse(std::shared_ptr<const Source> source,
                                       std::optional<int64_t> assumedVersion = {});

/// Parses and verifies.
Expected<std::unique_ptr<Graph>> readGraph(std::string name, std::string text,
                                           std::optional<int64_t> assumedVersion = {});
/// The same from a file, or from standard input for `-`.
Expected<std::unique_ptr<Graph>> loadGraph(StringRef path, std::optional<int64_t> assumedVersion = {});

/// The text of a file, or of standard input for `-`.
Expected<Source> loadSource(StringRef path);

} // namespace gradus
