#include "ir/Slabs.h"

#include "llvm/Support/Compiler.h"

#include <algorithm>
#include <new>
#include <utility>

namespace gradus {

/// The objects follow, each after a pointer to its slab.
struct Slabs::Slab {
  std::byte *top, *end;
  /// The objects, and the `Slabs` while this is its current one.
  size_t users = 1;

  void leave() {
    if (--users == 0)
      ::operator delete(this);
  }
};

Slabs::~Slabs() {
  if (current)
    current->leave();
}

void *Slabs::allocate(size_t bytes) {
  // AddressSanitizer sees a use after release only of what has an allocation to itself.
  if (LLVM_ADDRESS_SANITIZER_BUILD)
    return ::operator new(bytes);
  bytes += sizeof(Slab *);
  if (!current || current->top + bytes > current->end) {
    auto *memory = static_cast<std::byte *>(::operator new(nextBytes));
    if (Slab *full = std::exchange(current, new (memory) Slab{memory + sizeof(Slab), memory + nextBytes}))
      full->leave();
    nextBytes = std::min(2 * nextBytes, LargestSlab);
  }
  ++current->users;
  return static_cast<void *>(new (std::exchange(current->top, current->top + bytes)) Slab *(current) + 1);
}

void Slabs::release(void *object, size_t bytes) {
  if (LLVM_ADDRESS_SANITIZER_BUILD)
    return ::operator delete(object);
  Slab **owner = static_cast<Slab **>(object) - 1;
  Slab &slab = **owner;
  if (static_cast<std::byte *>(object) + bytes == slab.top)
    slab.top = reinterpret_cast<std::byte *>(owner);
  slab.leave();
}

} // namespace gradus
