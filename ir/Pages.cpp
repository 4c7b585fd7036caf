#include "ir/Pages.h"

#include "llvm/Support/MathExtras.h"

#include <sys/mman.h>
#include <unistd.h>

namespace gradus {

std::shared_ptr<std::byte> allocatePages(int64_t bytes) {
  constexpr size_t HugePage = 2 << 20;
  size_t alignment = bytes >= HugePage / 8 ? HugePage : 1, size = llvm::alignTo(bytes, alignment) + alignment;
  void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    throw std::bad_alloc();
  auto *start = static_cast<std::byte *>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % alignment;
  if (alignment == HugePage)
    madvise(start, size - alignment, MADV_HUGEPAGE);
  return {start, [mapping, size](std::byte *) { munmap(mapping, size); }};
}

void advisePages(const void *begin, int64_t bytes, int advice) {
  uintptr_t offset = reinterpret_cast<uintptr_t>(begin) % getpagesize();
  madvise(static_cast<std::byte *>(const_cast<void *>(begin)) - offset, bytes + offset, advice);
}

} // namespace gradus
