#pragma once

#include "ir/Support.h"

namespace gradus {

/// Replaces the file at `path` durably with what `write` produces, or leaves it as it was, also when `write` throws a
/// `Diagnostic`. Whoever has the old file mapped keeps its contents. A symbolic link stays and its target is replaced.
/// Devices and pipes are written directly, and `-` is standard output.
Error writeFileAtomically(StringRef path, function_ref<void(raw_ostream &)> write);

/// Whether `writeFileAtomically` could begin, so that long work can fail before it starts. Changes nothing.
Error checkWritable(StringRef path);

/// Removes what writers that were killed have left in `directory`. No other writer may be at work there.
void removeUnfinishedFiles(StringRef directory);

/// Whether `path` is a name for standard output.
bool isStandardOutput(StringRef path);

} // namespace gradus
