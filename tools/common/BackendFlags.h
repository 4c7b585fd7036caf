#pragma once

#include "ir/Support.h"

namespace gradus {

inline constexpr int64_t MaxThreads = 1024;

struct BackendChoice {
  std::string name;
  /// 0 for every core that the process may use.
  unsigned threads;
};

/// Reads `--backend` and `--threads`. A tool that calls this has those options. Throws a `Diagnostic`.
BackendChoice backendFromFlags();

} // namespace gradus
