#pragma once

#include "interpreter/Backend.h"
#include "train/options/Flags.h"

namespace gradus {

inline constexpr int64_t MaxThreads = 1024;

struct BackendChoice {
  std::string name;
  BackendOptions options;
};

FlagList backendFlags();
BackendChoice readBackend(const Flags &flags);

} // namespace gradus
