#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gradus {

/// Zeroed memory straight from the system, on huge pages if it is large enough for them. Throws `std::bad_alloc`.
std::shared_ptr<std::byte> allocatePages(int64_t bytes);

/// `madvise` for the pages that hold any of these bytes.
void advisePages(const void *begin, int64_t bytes, int advice);

} // namespace gradus
