#include "test/random/GuardPages.h"

#include "llvm/Support/MathExtras.h"

#include <sys/mman.h>
#include <unistd.h>

namespace gradus::test {

constexpr std::byte Poison{0xFF};
/// Wide enough that a load which is off by a whole row does not land in the next buffer.
constexpr int64_t GuardBytes = 128 << 10;

GuardedMemory::GuardedMemory(ArrayRef<int64_t> sizes, int64_t alignment, Edge edge) {
  int64_t page = getpagesize(), total = GuardBytes;
  for (int64_t size : sizes)
    total += llvm::alignTo(size, page) + GuardBytes;
  void *pages = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    throw std::bad_alloc();
  mapping = {static_cast<std::byte *>(pages), [total](std::byte *all) { munmap(all, total); }};
  std::byte *end = mapping.get();
  for (int64_t size : sizes) {
    std::byte *begin = end + GuardBytes;
    end = begin + llvm::alignTo(size, page);
    if (mprotect(begin, end - begin, PROT_READ | PROT_WRITE))
      throw std::bad_alloc();
    std::byte *buffer = edge == Edge::Start ? begin : end - llvm::alignTo(size, alignment);
    zones.push_back({begin, buffer, buffer + size, end});
  }
}

void GuardedMemory::poison() const {
  for (const Zone &zone : zones)
    std::fill(zone.begin, zone.end, Poison);
}

bool GuardedMemory::areMarginsPoisoned() const {
  auto isPoisoned = [](const std::byte *begin, const std::byte *end) {
    return begin == end || (*begin == Poison && std::equal(begin + 1, end, begin));
  };
  return llvm::all_of(zones, [&](const Zone &zone) {
    return isPoisoned(zone.begin, zone.buffer) && isPoisoned(zone.bufferEnd, zone.end);
  });
}

void GuardedMemory::makeReadOnly() const {
  for (const Zone &zone : zones)
    mprotect(zone.begin, zone.end - zone.begin, PROT_READ);
}

Tensor guardedCopy(const Tensor &tensor) {
  auto memory = std::make_shared<GuardedMemory>(tensor.byteCount(), 1, Edge::End);
  std::copy_n(tensor.data(), tensor.byteCount(), memory->buffer(0));
  memory->makeReadOnly();
  return {tensor.dtype(), tensor.sizes(), memory->buffer(0), memory};
}

} // namespace gradus::test
