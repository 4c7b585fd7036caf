#include "tools/common/BackendFlags.h"

#include "tools/common/Flag.h"

namespace gradus {

static Flag<std::string> backendName("backend", "NAME", "cpu (the default) or reference", llvm::cl::init("cpu"));
static Flag<int64_t> threads("threads", "N", "The number of threads (default: every core that the process may use)");

BackendChoice backendFromFlags() {
  return {backendName, static_cast<unsigned>(countFrom(threads, 1, MaxThreads).value_or(0))};
}

} // namespace gradus
