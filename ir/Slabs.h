#pragma once

#include <cstddef>

namespace gradus {

/// Memory for small objects, which lie in the order of their making. Every pass goes through the nodes in about that
/// order, so the processor fetches them ahead. `malloc` fills holes instead: once a graph has outgrown the caches, each
/// node then costs a wait for memory.
///
/// A slab is freed with its last object. Only the room of the newest objects is used again, which spares what is made
/// on trial.
class Slabs {
public:
  Slabs() = default;
  ~Slabs();
  Slabs(const Slabs &) = delete;
  Slabs &operator=(const Slabs &) = delete;

  template <class T> void *allocate() {
    static_assert(alignof(T) <= alignof(Slab *) && sizeof(T) <= SmallestSlab / 2);
    return allocate(sizeof(T));
  }
  /// The object must have been destroyed.
  template <class T> static void release(T *object) { release(object, sizeof(T)); }

private:
  struct Slab;
  static constexpr size_t SmallestSlab = 1 << 10, LargestSlab = 32 << 10;

  void *allocate(size_t bytes);
  static void release(void *object, size_t bytes);

  Slab *current = nullptr;
  size_t nextBytes = SmallestSlab;
};

} // namespace gradus
