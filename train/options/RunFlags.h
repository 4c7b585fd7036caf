#pragma once

#include "train/RunGraph.h"
#include "train/options/Flags.h"

namespace gradus {

inline constexpr Flag OutputsFlag{"outputs", "FILE", "Write the results as safetensors, and do not print them"};

/// The options of `gradus-run`.
FlagList runFlags();
/// All of them but the files and the backend.
RunOptions readRun(const Flags &flags);

} // namespace gradus
