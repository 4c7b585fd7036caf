#include "tools/train/LaterRank.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"

#include <csignal>
#include <thread>

namespace gradus {

std::optional<int> launchedRank() {
  int rank = 0;
  bool isSet = llvm::to_integer(llvm::sys::Process::GetEnv("PMIX_RANK").value_or(""), rank);
  return isSet ? std::optional(rank) : std::nullopt;
}

int deferToFirstRank(llvm::function_ref<int()> tool) {
  int rank = launchedRank().value_or(0);
  if (rank <= 0)
    return tool();
  constexpr size_t HeldBytes = 1 << 20;
  llvm::errs().SetBufferSize(HeldBytes);
  int status = tool();
  if (status != 0) {
    // `mpirun` takes two seconds to end a job, so each rank waits longer than the one before it.
    std::signal(SIGTERM, SIG_DFL);
    std::this_thread::sleep_for(std::chrono::seconds(8 + 3 * std::min(rank, 30)));
  }
  llvm::errs().flush();
  return status;
}

} // namespace gradus
