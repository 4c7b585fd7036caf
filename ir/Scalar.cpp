#include "ir/Scalar.h"

#include "ir/Float16.h"

#include "llvm/Support/raw_ostream.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

namespace gradus {

int64_t Scalar::toInt() const {
  if (!isFloating())
    return whole;
  return real >= -0x1p63 && real < 0x1p63 ? static_cast<int64_t>(real) : std::numeric_limits<int64_t>::min();
}

Scalar Scalar::to(DType dtype) const {
  auto single = [&] { return isFloating() ? static_cast<float>(real) : static_cast<float>(whole); };
  switch (dtype) {
  case DType::Bool: return toBool();
  case DType::Byte: return static_cast<uint8_t>(toInt());
  case DType::Char: return static_cast<int8_t>(toInt());
  case DType::Short: return static_cast<int16_t>(toInt());
  case DType::Int: return static_cast<int32_t>(toInt());
  case DType::Long: return toInt();
  case DType::Half: return halfToFloat(floatToHalf(single()));
  case DType::BFloat16: return bfloat16ToFloat(floatToBFloat16(single()));
  case DType::Float: return single();
  case DType::Double: return toDouble();
  }
  llvm_unreachable("every element type is listed");
}

bool Scalar::operator==(const Scalar &other) const {
  if (type != other.type)
    return false;
  return isFloating() ? std::bit_cast<int64_t>(real) == std::bit_cast<int64_t>(other.real) : whole == other.whole;
}

Scalar Scalar::highest(DType dtype) {
  if (gradus::isFloating(dtype))
    return std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool || dtype == DType::Byte)
    return Scalar(255).to(dtype);
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * byteSize(dtype));
}

Scalar Scalar::lowest(DType dtype) {
  if (gradus::isFloating(dtype))
    return -std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool || dtype == DType::Byte)
    return Scalar(0).to(dtype);
  return -highest(dtype).toInt() - 1;
}

raw_ostream &operator<<(raw_ostream &out, const Scalar &scalar) {
  if (scalar.dtype() == DType::Bool)
    return out << (scalar.toBool() ? "True" : "False");
  if (!scalar.isFloating())
    return out << scalar.toInt();
  if (std::isnan(scalar.toDouble()))
    return out << "nan";
  char digits[32];
  StringRef text(digits, std::to_chars(std::begin(digits), std::end(digits), scalar.toDouble()).ptr - digits);
  return out << text << (text.find_first_of(".en") == StringRef::npos ? ".0" : "");
}

} // namespace gradus
