#pragma once

#include "ir/Literal.h"
#include "ir/text/Scanner.h"

namespace gradus {

/// Whether a table such as `1 2 [ CPULongType{2} ]` comes next.
bool atTensorTable(Scanner &in);

/// Reads a table, or `{7}`, whose element type and sizes `declared` gives. A tensor that cannot run is kept as text.
Literal parseTensor(Scanner &in, const TensorInfo &declared);

/// Prints every element exactly.
void printTensor(raw_ostream &out, const Tensor &tensor, const TensorInfo &declared);

} // namespace gradus
