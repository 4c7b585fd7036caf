#pragma once

#include "ir/Scalar.h"
#include "ir/text/Scanner.h"

namespace gradus {

/// How many characters at the start of `text` spell a number; 0 if none do.
size_t numberLength(StringRef text);

/// Reads the next number. One with only digits is an integer, unless `asFloat` is set.
Scalar parseNumber(Scanner &in, bool asFloat = false);

/// Prints the fewest digits that read back as the same `dtype` value. `markFloat` prints 1.0 as `1.`, not `1`.
void printNumber(raw_ostream &out, Scalar value, DType dtype, bool markFloat);

} // namespace gradus
