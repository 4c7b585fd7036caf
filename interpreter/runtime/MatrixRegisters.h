#pragma once

#include "interpreter/runtime/System.h"

namespace gradus::runtime {

/// AMX's tiles, among the parts of the processor's state that XSAVE numbers.
inline constexpr int MatrixDataComponent = 18;

/// Linux lets a process use AMX's registers only once it has asked, since they enlarge every signal's frame.
inline bool requestMatrixRegisters() {
#if defined(__x86_64__)
  constexpr int RequestPermission = 0x1023;
  return syscall(SYS_arch_prctl, RequestPermission, MatrixDataComponent) == 0;
#else
  return false;
#endif
}

} // namespace gradus::runtime
