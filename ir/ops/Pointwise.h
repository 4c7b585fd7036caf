#pragma once

#include "ir/OpSet.h"

// What elementwise operators share, said once: `ops.composite(schema).body(formula).around(pointwise(domain))`.

namespace gradus {

/// The element types that an operator takes, after promotion.
enum class Domain : uint8_t {
  Any,
  Numeric,    ///< All but `Bool`.
  Integral,   ///< The integers and `Bool`.
  Floating,   ///< Refuses the others.
  ToFloating, ///< Turns the others into `Float`.
};

/// The type in which an operator of this domain takes `dtype`. Fails if it does not.
DType typeIn(Domain domain, DType dtype, const Builder &builder);
/// `x` in that type.
Val convertInto(Domain domain, Val x);

using Wrapper = std::function<Arg(Builder &, const Schema &, Arg::List, const Rule<Arg> &body)>;

/// Promotes the operands to one type, hands them to the body in its `computeType`, and rounds the result once. A number
/// or a 0-d tensor goes straight to the compute type, so it keeps its precision beside a 16-bit tensor.
///
/// The operands are the `Tensor` arguments, and the `Scalar` ones named `self`, `other`, `exponent`, `min` or `max`.
/// The body takes them as `Val`s, not yet broadcast; other arguments (`alpha`, `negative_slope`) reach it unchanged.
/// A `Bool` result stays `Bool`, and no result is a number.
Wrapper pointwise(Domain domain = Domain::Any);

/// As `pointwise`, but the body works in the promoted type itself: for comparisons, and operators that never round.
Wrapper exactPointwise(Domain domain = Domain::Any);

} // namespace gradus
