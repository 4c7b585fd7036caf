#pragma once

#include "ir/Memory.h"
#include "ir/Primitives.h"

#include <cmath>

// Arithmetic is written for two types: `double` for the floating types, and `int64_t` for the rest. Storing a result
// rounds or wraps it to its element type.

namespace gradus::reference {

/// Reads `to.size()` elements from position `first`. A `double` goes with a floating tensor, an `int64_t` with any
/// other; either may be stored as a `Bool`.
void load(const Tensor &from, int64_t first, llvm::MutableArrayRef<double> to);
void load(const Tensor &from, int64_t first, llvm::MutableArrayRef<int64_t> to);
void store(ArrayRef<double> from, const Tensor &to, int64_t first);
void store(ArrayRef<int64_t> from, const Tensor &to, int64_t first);

template <class Wide> std::vector<Wide> wideBuffer(int64_t count, Wide value = 0) {
  claimMemory(count * sizeof(Wide));
  return std::vector<Wide>(count, value);
}

template <class Wide> std::vector<Wide> loadAll(const Tensor &from) {
  std::vector<Wide> values = wideBuffer<Wide>(from.numel());
  load(from, 0, llvm::MutableArrayRef<Wide>(values));
  return values;
}

/// Calls `work` with a value of the type in which `dtype` is computed.
template <class F> auto withWide(DType dtype, F work) {
  return isFloating(dtype) ? work(static_cast<double>(0)) : work(static_cast<int64_t>(0));
}

template <class Wide> Wide toWide(Scalar value) {
  if constexpr (std::floating_point<Wide>)
    return value.toDouble();
  else
    return value.toInt();
}

inline double plus(double a, double b) { return a + b; }
inline double minus(double a, double b) { return a - b; }
inline double times(double a, double b) { return a * b; }
inline int64_t plus(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + static_cast<uint64_t>(b); }
inline int64_t minus(int64_t a, int64_t b) { return static_cast<uint64_t>(a) - static_cast<uint64_t>(b); }
inline int64_t times(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * static_cast<uint64_t>(b); }

/// NaN wins.
template <class Wide> Wide greater(Wide a, Wide b) { return a > b || std::isnan(a) ? a : b; }
template <class Wide> Wide lesser(Wide a, Wide b) { return a < b || std::isnan(a) ? a : b; }

template <class Wide> Wide combined(Combine combine, Wide a, Wide b) {
  switch (combine) {
  case Combine::Add: return plus(a, b);
  case Combine::Mul: return times(a, b);
  case Combine::Max: return greater(a, b);
  case Combine::Min: return lesser(a, b);
  case Combine::Set: break;
  }
  return b;
}

} // namespace gradus::reference
