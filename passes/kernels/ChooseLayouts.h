#pragma once

#include "passes/kernels/Strides.h"
#include "passes/kernels/Target.h"

#include "llvm/ADT/StringMap.h"

namespace gradus {

/// The inputs that stay with the backend, by name. One has no layout until a graph uses it, and then keeps it.
using StateLayouts = llvm::StringMap<std::optional<Layout>>;

/// Decides the order in memory of every static value in a graph of primitives, and states it as the strides in its
/// type. Each product runs along the lanes by an axis of its second operand; a weight is stored as that product reads
/// it, and its gradient and optimizer state follow. An operand that is read several times across its order is
/// transposed first. A long reduction is split in two, along its outermost axis or its weight's blocks, so that threads
/// can share it, by a rule that does not depend on their number. Values are unchanged but for the order of sums.
Error chooseLayouts(Graph &graph, const Target &target, StateLayouts &state);

} // namespace gradus
