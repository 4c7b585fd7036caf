#pragma once

#include "ir/Tensor.h"

// Sanitizers do not see inside generated code, so the memory that it touches lies between pages that fault.
namespace gradus::test {

/// The end of a buffer that touches a guard page. The rest of its pages is its margin.
enum class Edge : uint8_t { Start, End };

/// Buffers on pages of their own. How far apart two lie depends only on the sizes from one to the other.
class GuardedMemory {
public:
  GuardedMemory(ArrayRef<int64_t> sizes, int64_t alignment, Edge edge);

  std::byte *buffer(size_t number) const { return zones[number].buffer; }
  /// Sets every bit of the buffers and margins, which is NaN in each floating type.
  void poison() const;
  bool areMarginsPoisoned() const;
  void makeReadOnly() const;

private:
  struct Zone {
    std::byte *begin, *buffer, *bufferEnd, *end;
  };

  std::shared_ptr<std::byte> mapping;
  std::vector<Zone> zones;
};

/// A read-only copy whose last element is the last before a guard page.
Tensor guardedCopy(const Tensor &tensor);

} // namespace gradus::test
