#pragma once

#include <stdint.h>

// The two 16-bit floating formats, as bits. Narrowing rounds to nearest, ties to even. Bundles compile this
// without a C++ library.

namespace gradus {

inline float bfloat16ToFloat(uint16_t bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); }

inline uint16_t floatToBFloat16(float value) {
  auto bits = __builtin_bit_cast(uint32_t, value);
  return __builtin_isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline float halfToFloat(uint16_t bits) {
  uint32_t magnitude = bits & 0x7FFF;
  // Scaling by 2^112 moves the exponent from one bias to the other, and normalises a subnormal on the way.
  float value = magnitude >= 0x7C00 ? __builtin_bit_cast(float, 0x7F800000 | magnitude << 13)
                : magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                    : __builtin_bit_cast(float, magnitude << 13) * 0x1p112F;
  return bits & 0x8000 ? -value : value;
}

inline uint16_t floatToHalf(float value) {
  uint32_t sign = __builtin_signbit(value) ? 0x8000 : 0;
  float magnitude = __builtin_fabsf(value);
  if (__builtin_isnan(value))
    return sign | 0x7E00;
  if (magnitude >= 65520)
    return sign | 0x7C00;
  if (magnitude < 0x1p-14F)
    return sign | static_cast<uint32_t>(__builtin_nearbyintf(magnitude * 0x1p24F));
  uint32_t bits = __builtin_bit_cast(uint32_t, magnitude) - (112U << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

} // namespace gradus
