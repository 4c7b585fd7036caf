#pragma once

#include "ir/Support.h"

namespace gradus {

/// A file of a command, and the option that names it.
struct FileRole {
  StringRef option;
  std::string path;
};

/// Whether writing to `output` would replace `other`, through symbolic and hard links too. Neither need exist.
bool isSameFile(const std::string &output, const std::string &other);

/// Throws a `Diagnostic` if writing `output` would replace one of `others`.
void refuseOverwriting(const FileRole &output, ArrayRef<FileRole> others);

/// The graph at `path`, which may be standard input.
FileRole graphRole(StringRef path);

} // namespace gradus
