#include "ir/Pages.h"

#include "ir/Memory.h"

#include "llvm/Support/MathExtras.h"

#include <sys/mman.h>
#include <unistd.h>

namespace gradus {

std::shared_ptr<std::byte> allocatePages(int64_t bytes, bool isWritten) {
  constexpr size_t HugePage = 2 << 20;
  bool isLargeShare = claimMemory(bytes);
  size_t alignment = bytes >= HugePage / 8 ? HugePage : 1, size = llvm::alignTo(bytes, alignment) + alignment;
  void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    throw std::bad_alloc();
  auto *start = static_cast<std::byte *>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % alignment;
  if (alignment == HugePage)
    madvise(start, size - alignment, MADV_HUGEPAGE);
  // The rest is left to the threads that use it, so that it lies near them.
  if (isWritten && isLargeShare)
    touchMemory(start, bytes);
  return {start, [mapping, size](std::byte *) { munmap(mapping, size); }};
}

void advisePages(const void *begin, int64_t bytes, int advice) {
  uintptr_t offset = reinterpret_cast<uintptr_t>(begin) % getpagesize();
  madvise(static_cast<std::byte *>(const_cast<void *>(begin)) - offset, bytes + offset, advice);
}

} // namespace gradus
