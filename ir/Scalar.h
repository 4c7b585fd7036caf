#pragma once

#include "ir/DType.h"

#include <concepts>

namespace gradus {

/// A Python number: a `bool`, an `int` or a `float`.
class Scalar {
public:
  Scalar() : Scalar(0) {}
  template <std::integral T> Scalar(T value) : type(std::same_as<T, bool> ? DType::Bool : DType::Long), whole(value) {}
  template <std::floating_point T> Scalar(T value) : type(DType::Double), real(value) {}

  /// `Bool`, `Long` or `Double`.
  DType dtype() const { return type; }
  bool isFloating() const { return type == DType::Double; }
  double toDouble() const { return isFloating() ? real : static_cast<double>(whole); }
  /// Rounds toward zero. NaN and what does not fit give the least integer, as in PyTorch on x86.
  int64_t toInt() const;
  bool toBool() const { return isFloating() ? real != 0 : whole != 0; }
  /// The value that an element of type `dtype` takes from this one: rounded to nearest, or truncated and wrapped.
  Scalar to(DType dtype) const;
  /// Same type and same bits, so NaN equals NaN and -0 differs from 0.
  bool operator==(const Scalar &other) const;

  /// The ends of a type's range; infinite for floating types.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

private:
  DType type;
  union {
    int64_t whole;
    double real;
  };
};

/// Prints as Python does, for messages.
raw_ostream &operator<<(raw_ostream &out, const Scalar &scalar);

} // namespace gradus
