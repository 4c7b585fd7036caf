#include "train/options/BackendFlags.h"

namespace gradus {

static constexpr Flag BackendName{"backend", "NAME", "cpu (the default), cuda or reference"};
static constexpr Flag Threads{"threads", "N", "The number of threads (default: every core that the process may use)"};
static constexpr Flag Tf32{"tf32", "", "Let a GPU round the operands of fp32 products and convolutions to TF32"};

FlagList backendFlags() { return {BackendName, Threads, Tf32}; }

BackendChoice readBackend(const Flags &flags) {
  BackendChoice choice{flags.text(BackendName, "cpu")};
  choice.options.threads = flags.count(Threads, 1, MaxThreads).value_or(0);
  choice.options.allowTf32 = flags.isOn(Tf32);
  if (choice.options.allowTf32 && choice.name != "cuda")
    throwIf(error("--tf32 needs --backend=cuda"));
  return choice;
}

} // namespace gradus
