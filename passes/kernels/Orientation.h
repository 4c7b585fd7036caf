#pragma once

#include "passes/kernels/Strides.h"
#include "passes/kernels/Target.h"

namespace gradus {

/// What the choice of a product's orientation needs to know of an operand.
struct ProductOperand {
  ArrayRef<int64_t> sizes;
  Ints strides;
  bool isWeight = false;   ///< An input of the graph, under views and conversions.
  bool isFlexible = false; ///< Its layout is still open.
  bool isWindowed = false; ///< Its windows overlap, so a packed copy would be many times its size.
};

/// The axis of a `gradus::contract` to lay innermost and run along the lanes; -1 if the result is one element.
/// `wanted` is the axis that the result's users would have there, or -1.
int64_t chooseVectorAxis(const Node &product, const ProductOperand &a, const ProductOperand &b, int64_t wanted,
                         const Target &target);

} // namespace gradus
