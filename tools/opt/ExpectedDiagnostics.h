#pragma once

#include "ir/Diagnostic.h"

namespace gradus {

/// For `--verify-diagnostics`: succeeds if the messages of `outcome` are just those that the comments in `source`
/// expect, as in `# expected-error@+1 {{is not defined}}`.
Error checkExpectedDiagnostics(const Source &source, Error outcome);

} // namespace gradus
