#pragma once

#include <cstdint>

namespace gradus {

/// What a backend implements. The entries in `ir/ops/*Primitives.cpp` say what each means.
enum class Primitive : uint8_t {
  None, ///< Not a primitive.

  // Elementwise, of one operand.
  Neg,
  Abs,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  Sigmoid,
  Expm1,
  Log1p,
  Sin,
  Cos,
  Convert,
  Copy,
  // Elementwise, of several.
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Pow,
  Atan2,
  Max,
  Min,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Eq,
  Ne,
  Lt,
  Le,
  Select,
  Check,

  // Views: each element of the result is an element of the first operand.
  Reshape,
  Permute,
  Expand,
  Slice,
  Window,

  Constant,
  Iota,
  Size,
  Pad,
  Concat,
  Gather,
  Scatter,
  Reduce,
  Scan,
  Argsort,
  Contract,

  // Structure.
  Write,
  If,
  Loop,
  Task,
  Wait,
  Kernel,
};

inline bool isElementwise(Primitive primitive) { return primitive >= Primitive::Neg && primitive <= Primitive::Check; }
inline bool isView(Primitive primitive) { return primitive >= Primitive::Reshape && primitive <= Primitive::Window; }

} // namespace gradus
