#pragma once

#include "ir/Support.h"

#include "llvm/TargetParser/Triple.h"

namespace gradus {

/// `bundle/runtime` and `interpreter/runtime` as one module.
StringRef runtimeBitcode(llvm::Triple::ArchType architecture);

} // namespace gradus
