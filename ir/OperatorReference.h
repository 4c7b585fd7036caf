#pragma once

#include "ir/Support.h"

namespace gradus {

/// Prints `docs/operators.md` from the operators' entries.
void printOperatorReference(raw_ostream &out);

} // namespace gradus
