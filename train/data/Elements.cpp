#include "train/data/Elements.h"

#include "ir/Float16.h"

#include <algorithm>
#include <cstring>

namespace gradus {
namespace {

template <float (*Widen)(uint16_t), uint16_t (*Narrow)(float)> struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  Float16(float value) : bits(Narrow(value)) {}
  operator float() const { return Widen(bits); }
};

template <class F> auto withFloating(DType dtype, F work) {
  switch (dtype) {
  case DType::Half: return work(Float16<halfToFloat, floatToHalf>{});
  case DType::BFloat16: return work(Float16<bfloat16ToFloat, floatToBFloat16>{});
  case DType::Float: return work(float{});
  default: return work(double{});
  }
}

template <class F> auto withInteger(DType dtype, F work) {
  switch (dtype) {
  case DType::Long: return work(int64_t{});
  case DType::Int: return work(int32_t{});
  case DType::Short: return work(int16_t{});
  case DType::Char: return work(int8_t{});
  default: return work(uint8_t{});
  }
}

template <class From, class To> void convert(const std::byte *from, std::byte *to, int64_t count) {
  if constexpr (std::same_as<From, To>) {
    // From 2 KiB on glibc copies with a string instruction, which takes twice as long on rows that are not in the
    // cache.
    constexpr int64_t Piece = 1024;
    for (int64_t done = 0, bytes = count * sizeof(To); done < bytes; done += Piece)
      std::memcpy(to + done, from + done, std::min(Piece, bytes - done));
  } else {
    for (int64_t i = 0; i < count; ++i) {
      From value;
      std::memcpy(&value, from + i * sizeof(From), sizeof(From));
      reinterpret_cast<To *>(to)[i] = static_cast<To>(+value);
    }
  }
}

} // namespace

Converter converterBetween(DType from, DType to) {
  if (isFloating(from))
    return withFloating(from, [&]<class From>(From) {
      return withFloating(to, []<class To>(To) -> Converter { return convert<From, To>; });
    });
  return withInteger(from, [&]<class From>(From) {
    return withInteger(to, []<class To>(To) -> Converter { return convert<From, To>; });
  });
}

bool isFinite(const Tensor &tensor) {
  auto hasNoFullExponent = [&]<class Bits>(Bits exponent) {
    // With no early exit, the loop is vectorised.
    Bits found = 0;
    for (Bits bits : ArrayRef(tensor.dataAs<Bits>(), tensor.numel()))
      found |= (bits & exponent) == exponent;
    return !found;
  };
  switch (tensor.dtype()) {
  case DType::Half: return hasNoFullExponent(uint16_t{0x7C00});
  case DType::BFloat16: return hasNoFullExponent(uint16_t{0x7F80});
  case DType::Float: return hasNoFullExponent(uint32_t{0x7F80'0000});
  case DType::Double: return hasNoFullExponent(uint64_t{0x7FF} << 52);
  default: return true;
  }
}

} // namespace gradus
