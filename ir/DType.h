#pragma once

#include "ir/Support.h"

namespace gradus {

/// The element types that can run. Each value is PyTorch's code for the type.
enum class DType : uint8_t { Byte, Char, Short, Int, Long, Half, Float, Double, Bool = 11, BFloat16 = 15 };

ArrayRef<DType> allDTypes();
/// The spelling in a graph: `Float`, `Long`.
StringRef nameOf(DType dtype);
std::optional<DType> dtypeNamed(StringRef name);
std::optional<DType> dtypeOfCode(int64_t code);
int64_t byteSize(DType dtype);

inline bool isLowPrecision(DType dtype) { return dtype == DType::Half || dtype == DType::BFloat16; }
inline bool isFloating(DType dtype) { return dtype == DType::Float || dtype == DType::Double || isLowPrecision(dtype); }
/// True for the integers, and not for `Bool`.
inline bool isInteger(DType dtype) { return !isFloating(dtype) && dtype != DType::Bool; }
/// 0 for `Bool`, 1 for integers, 2 for floating types. A value may be stored in place only in its category or above.
inline int categoryOf(DType dtype) { return isFloating(dtype) ? 2 : isInteger(dtype) ? 1 : 0; }
/// The type in which arithmetic on `dtype` is done: `Float` for the 16-bit floating types, else `dtype`.
inline DType computeType(DType dtype) { return isLowPrecision(dtype) ? DType::Float : dtype; }

/// `torch.promote_types`.
DType promoteTypes(DType a, DType b);
/// Whether every value of `narrow` is also a value of `wide`.
bool holdsExactly(DType wide, DType narrow);

raw_ostream &operator<<(raw_ostream &out, DType dtype);

} // namespace gradus
