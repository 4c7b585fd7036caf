#include "ir/evaluate/Wide.h"

#include "ir/Float16.h"

namespace gradus::reference {
namespace {

template <class From, class To> void cast(const From *from, To *to, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = static_cast<To>(from[i]); // NOLINT(bugprone-signed-char-misuse): `Char` is a number.
}

template <class F> void withInteger(DType dtype, F work) {
  switch (dtype) {
  case DType::Bool:
  case DType::Byte: return work(static_cast<uint8_t>(0));
  case DType::Char: return work(static_cast<int8_t>(0));
  case DType::Short: return work(static_cast<int16_t>(0));
  case DType::Int: return work(static_cast<int32_t>(0));
  default: return work(static_cast<int64_t>(0));
  }
}

} // namespace

void load(const Tensor &from, int64_t first, llvm::MutableArrayRef<double> to) {
  if (from.dtype() == DType::Float)
    return cast(from.dataAs<float>() + first, to.data(), to.size());
  if (from.dtype() == DType::Double)
    return cast(from.dataAs<double>() + first, to.data(), to.size());
  const uint16_t *bits = from.dataAs<uint16_t>() + first;
  if (from.dtype() == DType::Half)
    std::transform(bits, bits + to.size(), to.begin(), [](uint16_t half) { return halfToFloat(half); });
  else
    std::transform(bits, bits + to.size(), to.begin(), [](uint16_t half) { return bfloat16ToFloat(half); });
}

void load(const Tensor &from, int64_t first, llvm::MutableArrayRef<int64_t> to) {
  withInteger(from.dtype(), [&]<class T>(T) { cast(from.dataAs<T>() + first, to.data(), to.size()); });
}

void store(ArrayRef<double> from, const Tensor &to, int64_t first) {
  if (to.dtype() == DType::Float)
    return cast(from.data(), to.dataAs<float>() + first, from.size());
  if (to.dtype() == DType::Double)
    return cast(from.data(), to.dataAs<double>() + first, from.size());
  if (to.dtype() == DType::Bool)
    return cast(from.data(), to.dataAs<bool>() + first, from.size());
  uint16_t *bits = to.dataAs<uint16_t>() + first;
  if (to.dtype() == DType::Half)
    llvm::transform(from, bits, [](double value) { return floatToHalf(static_cast<float>(value)); });
  else
    llvm::transform(from, bits, [](double value) { return floatToBFloat16(static_cast<float>(value)); });
}

void store(ArrayRef<int64_t> from, const Tensor &to, int64_t first) {
  if (to.dtype() == DType::Bool)
    return cast(from.data(), to.dataAs<bool>() + first, from.size());
  withInteger(to.dtype(), [&]<class T>(T) { cast(from.data(), to.dataAs<T>() + first, from.size()); });
}

} // namespace gradus::reference
