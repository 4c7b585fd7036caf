#pragma once

#include "ir/Support.h"

#include "llvm/Support/Process.h"

#include <cstdlib>

namespace gradus::test {

/// Sets an environment variable until the scope ends.
class ScopedVariable {
public:
  ScopedVariable(const char *name, StringRef value) : name(name), saved(llvm::sys::Process::GetEnv(name)) {
    setenv(name, value.str().c_str(), 1);
  }
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;
  ~ScopedVariable() { saved ? setenv(name, saved->c_str(), 1) : unsetenv(name); }

private:
  const char *name;
  std::optional<std::string> saved;
};

} // namespace gradus::test
