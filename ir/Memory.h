#pragma once

#include "ir/Support.h"

// Linux grants more memory than it has, and kills the process that then touches it. So whatever the input can make
// large is claimed here before it is allocated.
namespace gradus {

/// The bytes that this process can still take: the least that the machine, its control groups and its resource limits
/// leave, swap included. `root` stands before the paths in /proc and /sys.
int64_t availableMemory(StringRef root = "");

/// Throws a `Diagnostic` unless `bytes` more fit. Gives whether they are a large share of what is left. Most calls only
/// count, so it is cheap enough for every allocation.
bool claimMemory(int64_t bytes);

/// Makes the system count these bytes as taken, so that later claims see them. Their values are lost.
void touchMemory(std::byte *begin, int64_t bytes);

} // namespace gradus
