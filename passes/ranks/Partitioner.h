#pragma once

#include "passes/ranks/ShareBatch.h"

namespace gradus {

/// The body that one rank runs, for a body of primitives, markers and functions with `SplitRules`. It has dead code.
/// Throws a `Diagnostic`.
std::unique_ptr<Block> partition(const Block &body, const SharingOptions &options);

} // namespace gradus
