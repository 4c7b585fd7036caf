#pragma once

#include "ir/Support.h"

namespace gradus {

/// If `bytes` are a kind of file that people mistake for a graph: what it is, and what to do instead.
std::optional<std::string> describeForeignFile(StringRef bytes);

} // namespace gradus
