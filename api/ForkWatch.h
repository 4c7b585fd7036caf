#pragma once

namespace gradus {

/// Marks a call that may hold one of the process's locks: those of LLVM, and those of the tables that are built on
/// first use. A `fork` meanwhile leaves them locked for ever in the child, so there this throws a `Diagnostic` in place
/// of a hang.
class ForkWatch {
public:
  ForkWatch();
  ~ForkWatch();
  ForkWatch(const ForkWatch &) = delete;
  ForkWatch &operator=(const ForkWatch &) = delete;
};

} // namespace gradus
