#pragma once

#include "ir/Diagnostic.h"
#include "passes/kernels/Target.h"

#include "llvm/ADT/StringMap.h"

namespace gradus {

/// The processor that kernels are compiled for.
struct Machine {
  Target target;
  std::string cpu;
  std::string features;
  /// Whether `target.hasBFloat16Dot` is an instruction, and not plain vector code of the same meaning.
  bool hasDotInstruction = false;
  /// The same for `target.hasMatrixUnit`.
  bool hasMatrixInstructions = false;

  /// Whether products are faster in `precision` than in fp32.
  bool isNative(DType precision) const { return precision == DType::BFloat16 && hasDotInstruction; }
};

/// This machine. `GRADUS_CPU_TILES` (`avx2`, `avx512`, `avx512-bf16`, `amx`, `neon`) asks for another processor's
/// vector width and tiles, which LLVM then maps to the instructions at hand: slower, but every path can be tested
/// anywhere. `threads` 0 means every core that affinity and the control group's quota allow.
Expected<Machine> hostMachine(unsigned threads);

/// Any processor, by LLVM's names for it and its features. `wanted` is a value of `GRADUS_CPU_TILES`.
Expected<Machine> machineWith(StringRef cpu, const llvm::StringMap<bool> &features, unsigned threads,
                              StringRef wanted = "");

} // namespace gradus
