#pragma once

#include "interpreter/runtime/System.h"

namespace gradus::runtime {

/// Zeroed memory from the C library. After a failure it is null.
template <class T> class Array {
public:
  Array() = default;
  Array(const Array &) = delete;
  Array &operator=(const Array &) = delete;
  ~Array() { free(static_cast<void *>(items)); }

  bool allocate(int64_t count) {
    free(static_cast<void *>(items));
    items = static_cast<T *>(calloc(count ? count : 1, sizeof(T))); // NOLINT(bugprone-sizeof-expression)
    return items != nullptr;
  }
  T *data() const { return items; }
  T &operator[](int64_t index) const { return items[index]; }

private:
  T *items = nullptr;
};

/// Zeroed memory straight from the system, on huge pages if it is large enough for them.
class Pages {
public:
  Pages() = default;
  Pages(const Pages &) = delete;
  Pages &operator=(const Pages &) = delete;
  ~Pages() {
    if (start)
      munmap(mapping, size);
  }

  bool allocate(size_t bytes) {
    constexpr size_t HugePage = 2 << 20;
    size_t alignment = bytes >= HugePage / 8 ? HugePage : 1;
    size = (bytes + alignment - 1) / alignment * alignment + alignment;
    mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
      return false;
    start = static_cast<std::byte *>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % alignment;
    if (alignment == HugePage)
      madvise(start, size - alignment, MADV_HUGEPAGE);
    return true;
  }
  std::byte *data() const { return start; }

private:
  void *mapping = nullptr;
  size_t size = 0;
  std::byte *start = nullptr;
};

} // namespace gradus::runtime
