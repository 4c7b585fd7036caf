// Independent fused multiply-adds, which reach the fp32 peak when compiled for the processor at hand.
#pragma once

#if defined(__AVX512F__)
constexpr int Lanes = 16, Chains = 24;
#elif defined(__AVX__)
constexpr int Lanes = 8, Chains = 12;
#else
constexpr int Lanes = 4, Chains = 24;
#endif
using Vector = float __attribute__((vector_size(4 * Lanes)));

/// What a round of `multiplyAdd` does.
constexpr double RoundFlops = 2.0 * Lanes * Chains;

inline void multiplyAdd(long rounds) {
  volatile float opaque = 0.5F;
  const Vector a = Vector{} + opaque, b = Vector{} + opaque;
  Vector sums[Chains];
  for (Vector &sum : sums)
    sum = Vector{} + opaque;
  for (long round = 0; round < rounds; ++round)
#pragma GCC unroll 24
    for (Vector &sum : sums)
      sum = sum * a + b;
  for (const Vector &sum : sums)
    opaque = sum[0];
}
