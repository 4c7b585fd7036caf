#pragma once

#include "interpreter/cpu/Machine.h"
#include "interpreter/runtime/Kernel.h"
#include "passes/kernels/Stage.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace gradus {

class Team;

/// The machine code of a program's stages.
class KernelLibrary {
public:
  /// Compiles each distinct stage once, on all the team's threads, or reads them all from the cache. Throws a
  /// `Diagnostic`.
  KernelLibrary(ArrayRef<const Stage *> stages, const Machine &machine, Team &team);
  ~KernelLibrary();

  Kernel kernelOf(const Stage &stage) const { return kernels.lookup(&stage); }

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
  llvm::DenseMap<const Stage *, Kernel> kernels;
};

} // namespace gradus
