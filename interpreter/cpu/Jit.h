#pragma once

#include "interpreter/cpu/Machine.h"
#include "interpreter/runtime/Kernel.h"
#include "passes/kernels/Stage.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace gradus {

class Team;

/// Object files, which hold no address.
struct MachineCode {
  std::vector<std::string> objects;
  size_t kernelCount = 0;
};

/// The machine code of a program's stages, linked into this process. Every failure throws a `Diagnostic`.
class KernelLibrary {
public:
  /// Compiles each distinct stage once, on all the team's threads, or reads them all from the cache.
  KernelLibrary(ArrayRef<const Stage *> stages, const Machine &machine, Team &team);
  /// Knows no stages.
  KernelLibrary(MachineCode code, const Machine &machine);
  ~KernelLibrary();

  /// The position among `kernels`.
  int32_t numberOf(const Stage &stage) const { return numbers.at(&stage); }
  ArrayRef<Kernel> kernels() const { return entries; }
  const MachineCode &code() const { return unlinked; }

private:
  void link(const Machine &machine);

  MachineCode unlinked;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  std::vector<Kernel> entries;
  llvm::DenseMap<const Stage *, int32_t> numbers;
};

} // namespace gradus
