#pragma once

#include "ir/Scalar.h"

namespace gradus {

inline constexpr int64_t CacheLine = 64;
inline constexpr int64_t MaxRank = 32;
/// Keeps every byte offset far from overflow.
inline constexpr int64_t MaxElements = int64_t{1} << 48;

/// The number of elements, or nothing if a size is negative or the count is past `MaxElements`.
std::optional<int64_t> checkedProduct(ArrayRef<int64_t> sizes);
int64_t product(ArrayRef<int64_t> sizes);
Ints rowMajorStrides(ArrayRef<int64_t> sizes);
/// Strides without gaps, for axes from outermost to innermost.
Ints denseStrides(ArrayRef<int64_t> sizes, ArrayRef<int64_t> order);
/// The permutation that undoes `order`.
Ints inverseOrder(ArrayRef<int64_t> order);
/// `[2, 3]`.
std::string toString(ArrayRef<int64_t> values);

/// A dense, row-major array in host memory. Copies share their elements.
class Tensor {
public:
  /// No tensor.
  Tensor() = default;
  /// Uninitialised elements, aligned to a cache line. Throws a `Diagnostic` if the memory is not there.
  Tensor(DType dtype, ArrayRef<int64_t> sizes);
  /// Elements that `owner` keeps alive.
  Tensor(DType dtype, ArrayRef<int64_t> sizes, std::byte *data, std::shared_ptr<const void> owner,
         bool isMapped = false);
  static Tensor full(DType dtype, ArrayRef<int64_t> sizes, Scalar value);
  static Tensor of(DType dtype, ArrayRef<int64_t> sizes, ArrayRef<Scalar> values);

  explicit operator bool() const { return owner != nullptr; }
  DType dtype() const { return type; }
  ArrayRef<int64_t> sizes() const { return shape; }
  int64_t rank() const { return shape.size(); }
  int64_t numel() const { return product(shape); }
  int64_t byteCount() const { return numel() * byteSize(type); }
  std::byte *data() const { return elements; }
  template <class T> T *dataAs() const { return reinterpret_cast<T *>(elements); }

  /// The element at a row-major position.
  Scalar get(int64_t position) const;
  void set(int64_t position, Scalar value) const;

  Tensor clone() const;
  /// The same elements under other sizes.
  Tensor reshaped(ArrayRef<int64_t> sizes) const;
  /// `count` rows from `first`, sharing their elements.
  Tensor rows(int64_t first, int64_t count) const;
  /// Whether these elements were allocated here and nothing else refers to them, so that they may be overwritten.
  bool isExclusive() const { return allocated && owner.use_count() == 1; }
  /// Whether the elements lie in a mapped file, from which pages that are dropped come back.
  bool isMapped() const { return mapped; }
  /// Same type, sizes and bits.
  bool operator==(const Tensor &other) const;

private:
  DType type = DType::Float;
  bool allocated = false;
  bool mapped = false;
  Ints shape;
  std::byte *elements = nullptr;
  std::shared_ptr<const void> owner;
};

} // namespace gradus
