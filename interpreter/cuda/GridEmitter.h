#pragma once

#include "interpreter/cuda/Job.h"

namespace llvm {
class Module;
} // namespace llvm

namespace gradus::cuda {

/// Emits a kernel for blocks of `BlockThreads`, in which each job's grid takes the next range of blocks. Its parameters
/// are the address of the failure flag, then that of each access that has a buffer.
void emitKernel(llvm::Module &module, StringRef name, ArrayRef<const Job *> jobs);

/// All that the code of such a kernel depends on.
std::string describeKernel(ArrayRef<const Job *> jobs);

} // namespace gradus::cuda
