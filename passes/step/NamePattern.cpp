#include "passes/step/NamePattern.h"

namespace gradus {

NamePattern::NamePattern(StringRef glob, StringRef option, const Bindings &bindings) {
  Expected<llvm::GlobPattern> created = llvm::GlobPattern::create(glob);
  if (!created)
    throw Diagnostic({}, gradus::format("{0}={1}: {2}", option, glob, llvm::toString(created.takeError())));
  pattern = std::move(*created);
  for (const auto &alias : bindings.aliases)
    if (pattern.match(alias.first()))
      matchedByAlias.insert(alias.second);
}

} // namespace gradus
