#include "ir/Tensor.h"

#include "ir/Diagnostic.h"
#include "ir/Float16.h"
#include "ir/Memory.h"

#include <cstring>

namespace gradus {

std::optional<int64_t> checkedProduct(ArrayRef<int64_t> sizes) {
  // Strides skip an empty axis, so the other axes must fit even when there are no elements.
  int64_t count = 1;
  for (int64_t size : sizes)
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > MaxElements)
      return std::nullopt;
  return llvm::is_contained(sizes, 0) ? 0 : count;
}

int64_t product(ArrayRef<int64_t> sizes) {
  int64_t count = 1;
  for (int64_t size : sizes)
    count *= size;
  return count;
}

Ints rowMajorStrides(ArrayRef<int64_t> sizes) {
  Ints strides(sizes.size());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis--;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(sizes[axis], 1);
  }
  return strides;
}

Ints denseStrides(ArrayRef<int64_t> sizes, ArrayRef<int64_t> order) {
  Ints strides(sizes.size());
  uint64_t stride = 1;
  for (int64_t axis : llvm::reverse(order)) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(sizes[axis], 1);
  }
  return strides;
}

Ints inverseOrder(ArrayRef<int64_t> order) {
  Ints inverse(order.size());
  for (auto [position, axis] : llvm::enumerate(order))
    inverse[axis] = position;
  return inverse;
}

std::string toString(ArrayRef<int64_t> values) {
  return gradus::format("[{0:$[, ]}]", llvm::make_range(values.begin(), values.end()));
}

Tensor::Tensor(DType dtype, ArrayRef<int64_t> sizes) : type(dtype), allocated(true), shape(sizes) {
  constexpr int64_t MinTouchedBytes = 1 << 20;
  if (!checkedProduct(sizes))
    throw Diagnostic({}, gradus::format("a tensor cannot have the sizes {0}", toString(sizes)));
  int64_t bytes = byteCount();
  claimMemory(bytes + CacheLine);
  // An aligned allocation would split the heap around each of a graph's many constants.
  std::shared_ptr<std::byte[]> memory = std::make_shared_for_overwrite<std::byte[]>(bytes + CacheLine - 1);
  elements = memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % CacheLine;
  owner = std::move(memory);
  if (bytes >= MinTouchedBytes)
    touchMemory(elements, bytes);
}

Tensor::Tensor(DType dtype, ArrayRef<int64_t> sizes, std::byte *data, std::shared_ptr<const void> owner, bool isMapped)
    : type(dtype), mapped(isMapped), shape(sizes), elements(data), owner(std::move(owner)) {}

Tensor Tensor::full(DType dtype, ArrayRef<int64_t> sizes, Scalar value) {
  Tensor tensor(dtype, sizes);
  int64_t total = tensor.byteCount();
  if (total)
    tensor.set(0, value);
  for (int64_t done = byteSize(dtype); done < total; done *= 2)
    std::memcpy(tensor.data() + done, tensor.data(), std::min(done, total - done));
  return tensor;
}

Tensor Tensor::of(DType dtype, ArrayRef<int64_t> sizes, ArrayRef<Scalar> values) {
  Tensor tensor(dtype, sizes);
  for (auto [position, value] : llvm::enumerate(values))
    tensor.set(position, value);
  return tensor;
}

Scalar Tensor::get(int64_t position) const {
  switch (type) {
  case DType::Bool: return dataAs<uint8_t>()[position] != 0;
  case DType::Byte: return dataAs<uint8_t>()[position];
  case DType::Char: return dataAs<int8_t>()[position];
  case DType::Short: return dataAs<int16_t>()[position];
  case DType::Int: return dataAs<int32_t>()[position];
  case DType::Long: return dataAs<int64_t>()[position];
  case DType::Half: return halfToFloat(dataAs<uint16_t>()[position]);
  case DType::BFloat16: return bfloat16ToFloat(dataAs<uint16_t>()[position]);
  case DType::Float: return dataAs<float>()[position];
  case DType::Double: return dataAs<double>()[position];
  }
  llvm_unreachable("every element type is listed");
}

void Tensor::set(int64_t position, Scalar value) const {
  value = value.to(type);
  switch (type) {
  case DType::Bool:
  case DType::Byte:
  case DType::Char: dataAs<uint8_t>()[position] = value.toInt(); return;
  case DType::Short: dataAs<int16_t>()[position] = value.toInt(); return;
  case DType::Int: dataAs<int32_t>()[position] = value.toInt(); return;
  case DType::Long: dataAs<int64_t>()[position] = value.toInt(); return;
  case DType::Half: dataAs<uint16_t>()[position] = floatToHalf(value.toDouble()); return;
  case DType::BFloat16: dataAs<uint16_t>()[position] = floatToBFloat16(value.toDouble()); return;
  case DType::Float: dataAs<float>()[position] = value.toDouble(); return;
  case DType::Double: dataAs<double>()[position] = value.toDouble(); return;
  }
}

Tensor Tensor::clone() const {
  Tensor copy(type, shape);
  std::copy_n(elements, byteCount(), copy.elements);
  return copy;
}

Tensor Tensor::reshaped(ArrayRef<int64_t> sizes) const {
  Tensor view = *this;
  view.shape.assign(sizes.begin(), sizes.end());
  return view;
}

Tensor Tensor::rows(int64_t first, int64_t count) const {
  Tensor view = *this;
  view.shape[0] = count;
  view.elements += first * product(sizes().drop_front()) * byteSize(type);
  return view;
}

bool Tensor::operator==(const Tensor &other) const {
  if (!*this || !other)
    return !*this && !other;
  return type == other.type && shape == other.shape &&
         (!numel() || !std::memcmp(elements, other.elements, byteCount()));
}

} // namespace gradus
