#include "tools/common/BackendFlags.h"

#include "tools/common/Flag.h"

namespace gradus {

static Flag<std::string> backendName("backend", "NAME", "cpu (the default), cuda or reference", llvm::cl::init("cpu"));
static Flag<int64_t> threads("threads", "N", "The number of threads (default: every core that the process may use)");
static Flag<bool> tf32("tf32", "", "Let a GPU round the operands of fp32 products and convolutions to TF32");

BackendChoice backendFromFlags() {
  if (tf32 && backendName != "cuda")
    throwIf(error("--tf32 needs --backend=cuda"));
  return {backendName, static_cast<unsigned>(countFrom(threads, 1, MaxThreads).value_or(0)), tf32};
}

} // namespace gradus
