#pragma once

#include "ir/Type.h"
#include "ir/text/Scanner.h"

namespace gradus {

/// Reads a type as any release of PyTorch prints it, or as Python annotates it (`List[int]`).
Type parseType(Scanner &in);

} // namespace gradus
