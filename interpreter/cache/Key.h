#pragma once

#include "interpreter/cache/Archive.h"

namespace gradus {

/// A hash of what `describe` writes and of this build of Gradus. It is empty, and nothing may be kept under it, if the
/// archive is not complete or the linker has left no hash of the code.
std::string keyOf(Archive::SourceList sources, function_ref<void(Archive &)> describe);

} // namespace gradus
