#include "api/ForkWatch.h"

#include "ir/Diagnostic.h"

#include <atomic>
#include <unistd.h>

namespace gradus {

/// The marked calls in progress, in the low half, and the process that they are in.
static std::atomic<uint64_t> calls;

ForkWatch::ForkWatch() {
  uint64_t process = getpid(), seen = calls, next = 0;
  do {
    auto count = static_cast<uint32_t>(seen);
    if (count > 0 && seen >> 32 != process)
      throwIf(error("this process was forked while another thread was loading or compiling a graph, so it cannot use "
                    "Gradus; fork at another time, or start the process with exec"));
    next = process << 32 | (count + 1);
  } while (!calls.compare_exchange_weak(seen, next));
}

ForkWatch::~ForkWatch() { --calls; }

} // namespace gradus
