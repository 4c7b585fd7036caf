#pragma once

#include <array>
#include <cstdint>

namespace gradus {

/// A shuffle of 0 to `size` - 1 that is computed and not stored: any position of any epoch takes constant time and
/// memory. Checkpoints depend on it, so it must never change.
class Permutation {
public:
  Permutation(int64_t size, int64_t seed, int64_t epoch);
  int64_t operator()(int64_t position) const;

private:
  uint64_t size;
  unsigned lowBits;
  unsigned highBits;
  std::array<uint64_t, 6> keys;
};

} // namespace gradus
