#pragma once

#include "ir/Literal.h"
#include "ir/text/Scanner.h"

namespace gradus {

/// The attribute of a Python function's node that holds the text of its `(...)` of literals.
inline constexpr StringRef PythonArguments = "(arguments)";

/// Reads the value of the attribute `name`. `declared` is the type that the value should have, if one is known: it
/// makes `1` an `int`, a `bool` or a `float`. Whether the value does have that type is for the verifier to say.
Literal parseAttributeValue(Scanner &in, StringRef name, const Type *declared);

/// Prints what reads back as `literal` under the same `declared`.
void printLiteral(raw_ostream &out, const Literal &literal, const Type *declared = nullptr);

void printQuoted(raw_ostream &out, StringRef text);

} // namespace gradus
