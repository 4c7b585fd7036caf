#pragma once

#include "ir/Primitives.h"

// A counter-based generator. Each call takes a fresh `builder.effects.randomKey()` and hashes it with each element's
// row-major index, so layout, threads and recomputation cannot change the bits. Mark the calling entry `.random()`.

namespace gradus {

/// A 0-d `Long` in which every bit depends on all of `key` and of `salt`, both `Long`.
Val mixKey(Val key, Operand salt);

/// `Int`s, uniform over all 2^32 values.
Val randomBits(Builder &builder, const Dims &sizes);
/// `Long`s, uniform over [0, 2^63).
Val randomLongs(Builder &builder, const Dims &sizes);
/// Uniform over [0, 1), in a floating type.
Val randomUniform(Builder &builder, const Dims &sizes, DType dtype);
/// Standard normal, in a floating type.
Val randomNormal(Builder &builder, const Dims &sizes, DType dtype);
/// `Bool`s, each true with this probability.
Val randomMask(Builder &builder, const Dims &sizes, double probability);

/// Fails unless `rate` is in [0, 1].
void requireDropoutRate(Builder &builder, double rate);
/// Zeroes elements with probability `rate`, and scales the others to keep the mean.
/// One decision is drawn for each element of `maskSizes`, which broadcasts to `x`.
Val dropout(Val x, double rate, const Dims &maskSizes);
inline Val dropout(Val x, double rate) { return dropout(x, rate, x.sizes()); }

} // namespace gradus
