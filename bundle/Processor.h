#pragma once

#include "bundle/runtime/Image.h"
#include "interpreter/cpu/Machine.h"
#include "interpreter/cpu/TableWriter.h"

#include "llvm/TargetParser/Triple.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace gradus {

/// What a bundle is compiled for. Every failure throws a `Diagnostic`.
struct Processor {
  llvm::Triple triple;
  Machine machine;
  /// As the user knows it. On AArch64 it only decides the order of the instructions.
  std::string name;

  /// Without `architecture` it is this machine's, and without `cpu` too, its processor. `threads` may be 0.
  static Processor choose(std::optional<llvm::Triple::ArchType> architecture, StringRef cpu, unsigned threads);

  std::unique_ptr<llvm::TargetMachine> createGenerator() const;
  /// What the kernels' instructions may need beyond the architecture's first processors.
  runtime::List<runtime::Feature> writeFeatures(TableWriter &tables) const;
};

} // namespace gradus
