#pragma once

#include "ir/Primitives.h"

namespace gradus::differentiation {

/// The sum, as `dtype`, of tensors of equal sizes; 16-bit terms are added in `Float`. It is written to cost no more
/// than the terms hold:
/// - pads of disjoint ranges become one `concat`
/// - scatters into zeros become one scatter, into the sum of the other terms
/// - many products or sums with a large result become one, over concatenated operands
Val sumTerms(const Vals &terms, DType dtype);

} // namespace gradus::differentiation
