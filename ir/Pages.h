#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gradus {

/// Zeroed memory straight from the system, on huge pages if it is large enough for them. Throws a `Diagnostic` if it is
/// not there. Pages that are only read take no memory, so `isWritten` says whether to count them as taken.
std::shared_ptr<std::byte> allocatePages(int64_t bytes, bool isWritten = true);

/// `madvise` for the pages that hold any of these bytes.
void advisePages(const void *begin, int64_t bytes, int advice);

} // namespace gradus
