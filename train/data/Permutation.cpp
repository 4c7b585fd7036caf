#include "train/data/Permutation.h"

#include <algorithm>
#include <bit>

// A Feistel network permutes the numbers below a power of two. Applying it again until the result is below the size
// permutes the numbers below that size.

namespace gradus {

/// Narrower halves leave some orders of a tiny set much likelier than others.
static constexpr unsigned MinBits = 6;
static constexpr uint64_t GoldenRatio = 0x9E3779B97F4A7C15;

/// The finaliser of SplitMix64.
static uint64_t mix(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

Permutation::Permutation(int64_t size, int64_t seed, int64_t epoch) : size(size) {
  unsigned bits = std::max<unsigned>(std::bit_width(this->size - 1), MinBits);
  lowBits = bits / 2;
  highBits = bits - lowBits;
  uint64_t stream = mix(mix(seed + GoldenRatio) + epoch);
  for (uint64_t &key : keys)
    key = mix(stream += GoldenRatio);
}

int64_t Permutation::operator()(int64_t position) const {
  uint64_t index = position;
  do {
    uint64_t high = index >> lowBits;
    uint64_t low = index ^ high << lowBits;
    for (size_t round = 0; round < keys.size(); round += 2) {
      high ^= mix(low + keys[round]) >> (64 - highBits);
      low ^= mix(high + keys[round + 1]) >> (64 - lowBits);
    }
    index = high << lowBits | low;
  } while (index >= size);
  return index;
}

} // namespace gradus
