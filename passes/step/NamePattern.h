#pragma once

#include "passes/Specialize.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/GlobPattern.h"

namespace gradus {

/// A glob over the names of tensors, in which `*` crosses dots. Tied weights match by any of their names.
class NamePattern {
public:
  /// Throws, naming `option`, if the glob is malformed. `glob` outlives the pattern.
  NamePattern(StringRef glob, StringRef option, const Bindings &bindings);

  bool matches(StringRef name) const { return pattern.match(name) || matchedByAlias.contains(name); }

private:
  llvm::GlobPattern pattern;
  llvm::StringSet<> matchedByAlias;
};

} // namespace gradus
