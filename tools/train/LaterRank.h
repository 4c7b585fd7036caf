#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>

namespace gradus {

/// The rank of a process that `mpirun` has started.
std::optional<int> launchedRank();

/// Runs the tool, and gives its status. Under `mpirun` rank 0 prints an error, be it its own or another's, and its exit
/// ends the job. So a later rank holds its error back, and prints it only if that does not happen.
int deferToFirstRank(llvm::function_ref<int()> tool);

} // namespace gradus
