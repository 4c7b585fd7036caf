#pragma once

#include "bundle/Processor.h"
#include "passes/kernels/Stage.h"

namespace gradus {

/// The runtime, the tables and the kernels as one position-independent object, whose only global symbols are the
/// header's functions, each beginning with `name`. Throws a `Diagnostic`.
SmallVector<char, 0> compileBundle(const Processor &processor, StringRef name, const runtime::Image &image,
                                   ArrayRef<std::byte> tables, ArrayRef<const Stage *> stages);

} // namespace gradus
