#pragma once

#include "passes/kernels/StageBuilder.h"

namespace gradus {

/// A kernel's result that can be computed straight into its place in a concatenation.
struct NestedPart {
  const Value *part;
  Layout layout;
};

/// The parts of a kernel that concatenates, for which that costs their other readers nothing; none for another kernel.
/// `whole` is the layout of its result. A copy that only makes a view a result of the region has one part.
SmallVector<NestedPart> findNestedParts(const Node &kernel, const Layout &whole, bool isResult);

} // namespace gradus
