#pragma once

#include "ir/Support.h"

namespace gradus {

/// Replaces the file at `path` durably with what `write` produces, or leaves it as it was. `-` is standard output.
Error writeFileAtomically(StringRef path, function_ref<void(raw_ostream &)> write);

} // namespace gradus
