#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Copies the nodes of `body` in front of `place`, which may be a terminator, and gives its results. The copies take
/// the location and the scope of `place`, and have no names.
SmallVector<Value *> inlineBefore(Node &place, const Block &body, ArrayRef<Value *> arguments);

/// Gives the uses of a node's outputs to what `inlineBefore` has made for it, and to the new values their names too.
void replaceOutputs(Node &node, ArrayRef<Value *> results);

} // namespace gradus
