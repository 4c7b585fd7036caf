#pragma once

#include "train/SessionOptions.h"

namespace gradus {

/// The share of `options.settings` that goes to one of the run's graphs: those that name an input or an attribute of
/// it. The training graph also gets those that fit no graph, and so refuses them.
llvm::StringMap<std::string> settingsFor(const Graph &graph, const SessionOptions &options);

} // namespace gradus
