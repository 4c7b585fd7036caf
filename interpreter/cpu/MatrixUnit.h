#pragma once

#include "interpreter/codegen/Control.h"
#include "interpreter/cpu/Machine.h"

namespace gradus {

/// The operations on AMX's eight tile registers, as its instructions or as plain vector code of the same meaning.
/// Registers 0 to 3 hold 16 x 16 sums; 4 and 5, 16 rows of `pairs` pairs of bfloat16; 6 and 7, `pairs` rows of 16
/// pairs.
class MatrixUnit {
public:
  static constexpr int FirstSums = 0, FirstTerm = 4, FirstFactor = 6, Count = 8;

  /// The builder is in its function's entry block.
  MatrixUnit(IRBuilder &ir, const Machine &machine, int64_t pairs);

  /// A kernel brackets its use of the registers with these.
  static void configure(IRBuilder &ir, const Machine &machine, int64_t pairs);
  static void release(IRBuilder &ir, const Machine &machine);

  void zero(int tile);
  void load(int tile, Register from, int64_t rowBytes);
  void store(int tile, Register to, int64_t rowBytes);
  void dot(int sums, int term, int factor);

private:
  void copy(int tile, Register memory, int64_t rowBytes, bool isLoad);

  IRBuilder &ir;
  const Machine &machine;
  int64_t pairs;
  Registers emulated;
};

/// Adds the products of two vectors whose lanes each hold the bits of two bfloat16 to `total`.
Register emitDotOfPairs(IRBuilder &ir, const Machine &machine, Register a, Register b, Register total);

} // namespace gradus
