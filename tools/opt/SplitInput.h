#pragma once

#include "ir/Diagnostic.h"

namespace gradus {

/// The line between two graphs in one file.
inline constexpr StringRef SplitMarker = "# -----";

/// Calls `visit` on each part of `whole` that holds more than comments. A part keeps its line numbers.
Error forEachPart(const Source &whole, function_ref<void(Source)> visit);

} // namespace gradus
