#pragma once

#include "ir/Support.h"

namespace gradus {

/// A buffer's need for more than 0 bytes, from the time `first` through the time `last`.
struct Lease {
  int buffer;
  int64_t bytes;
  int first;
  int last;
};

/// Places buffers so that only those whose times do not meet overlap. Gives the bytes needed in all.
int64_t assignOffsets(std::vector<Lease> leases, function_ref<void(int buffer, int64_t offset)> assign);

} // namespace gradus
