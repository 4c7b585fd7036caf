#pragma once

#include "ir/Diagnostic.h"
#include "passes/kernels/Target.h"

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
};

/// This machine. `GRADUS_CPU_TILES` (`avx2`, `avx512`, `avx512-bf16`, `amx`, `neon`) asks for another processor's
/// vector width and tiles, which LLVM then maps to the instructions at hand: slower, but every path can be tested
/// anywhere. `threads` 0 means every core that affinity and the control group's quota allow.
Expected<Machine> hostMachine(unsigned threads);

} // namespace gradus
