#pragma once

#include "ir/Graph.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus::differentiation {

using ValueSet = llvm::DenseSet<const Value *>;

/// The values that need a gradient: those on a differentiable path from one of `parameters` to `loss`.
ValueSet findActiveValues(ArrayRef<Value *> parameters, Value *loss);

} // namespace gradus::differentiation
