#pragma once

#include "ir/Tensor.h"

namespace gradus {

inline constexpr int64_t MatrixRows = 16;
/// What a kernel may touch and still leave in the cache for the next: a quarter or so of a second-level cache.
inline constexpr int64_t ChunkBytes = 256 << 10;

/// What the kernel passes need to know of a processor. The defaults describe AVX2.
struct Target {
  int64_t vectorBytes = 32;
  int64_t vectorRegisters = 16;
  /// One instruction multiplies pairs of bfloat16 and adds both products to a float.
  bool hasBFloat16Dot = false;
  /// One instruction does that for matrices of up to `MatrixRows` rows, columns and pairs.
  bool hasMatrixUnit = false;
  /// One instruction rounds floats to bfloat16.
  bool roundsToBFloat16 = false;
  /// One instruction multiplies 16 floats by powers of two.
  bool scalesByPowers = false;
  unsigned threads = 1;
  // These two decide only how the work is cut up, and so change no result.
  int64_t chunkBytes = ChunkBytes;
  /// The cycles of a region's work that repay calling another thread to it, and passing data to that and back.
  int64_t cyclesPerThread = 30000;

  int64_t lanes(DType dtype = DType::Float) const { return vectorBytes / byteSize(computeType(dtype)); }
  bool hasMaskRegisters() const { return vectorBytes >= 64; }
  /// The vectors across a product's register tile. With six rows they fill three quarters of the registers.
  int64_t tileVectors() const { return vectorRegisters / 8; }
};

} // namespace gradus
