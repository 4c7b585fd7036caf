#pragma once

#include "ir/Support.h"

namespace gradus {

inline constexpr int64_t MaxThreads = 1024;

struct BackendChoice {
  std::string name;
  /// 0 for every core that the process may use.
  unsigned threads;
  bool allowTf32;
};

/// Reads `--backend`, `--threads` and `--tf32`. A tool that calls this has those options. Throws a `Diagnostic`.
BackendChoice backendFromFlags();

} // namespace gradus
