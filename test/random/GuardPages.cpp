#include "test/random/GuardPages.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

namespace gradus::test {
namespace {

constexpr size_t TensorAlignment = 64;
constexpr std::byte Canary{0xA5};

/// Pages for `bytes`, with an unreadable one on either side.
class Fenced {
public:
  explicit Fenced(size_t bytes) : size(llvm::alignTo(bytes, page)) {
    void *mapping = mmap(nullptr, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
      throw std::bad_alloc();
    begin = static_cast<std::byte *>(mapping) + page;
    allow(PROT_READ | PROT_WRITE);
  }
  Fenced(const Fenced &) = delete;
  Fenced &operator=(const Fenced &) = delete;
  ~Fenced() { munmap(begin - page, size + 2 * page); }

  std::byte *end() const { return begin + size; }
  void allow(int access) const { mprotect(begin, size, access); }

private:
  size_t page = getpagesize(), size;
  std::byte *begin;
};

/// The guarded allocations that are alive.
class Registry {
public:
  std::byte *allocate(size_t bytes) {
    size_t padded = llvm::alignTo(bytes + (bytes == 0), TensorAlignment);
    auto pages = std::make_unique<Fenced>(padded);
    std::byte *start = pages->end() - padded;
    std::fill(start, pages->end(), Canary);
    std::lock_guard lock(mutex);
    entries[start] = {std::move(pages), bytes};
    return start;
  }

  /// Whether `memory` was one of them.
  bool release(std::byte *memory) {
    std::lock_guard lock(mutex);
    auto entry = entries.find(memory);
    if (entry == entries.end())
      return false;
    const auto &[pages, bytes] = entry->second;
    if (!std::all_of(memory + bytes, pages->end(), [](std::byte slack) { return slack == Canary; }))
      llvm::report_fatal_error("something wrote past the end of a tensor");
    entries.erase(entry);
    return true;
  }

private:
  std::mutex mutex;
  std::map<std::byte *, std::pair<std::unique_ptr<Fenced>, size_t>> entries;
};

/// Never destroyed, since static objects free their tensors after it would be.
Registry &registry() {
  static auto *all = new Registry;
  return *all;
}

thread_local bool isGuarding = false; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): for `operator new`.

} // namespace

Tensor guardedCopy(const Tensor &tensor) {
  auto pages = std::make_shared<Fenced>(tensor.byteCount());
  std::byte *start = pages->end() - tensor.byteCount();
  std::copy_n(tensor.data(), tensor.byteCount(), start);
  pages->allow(PROT_READ);
  return {tensor.dtype(), tensor.sizes(), start, pages};
}

GuardedTensors::GuardedTensors() { isGuarding = true; }
GuardedTensors::~GuardedTensors() { isGuarding = false; }

} // namespace gradus::test

// A tensor's elements come from these, and little else is aligned as they are.
void *operator new(size_t bytes, std::align_val_t alignment) {
  using namespace gradus::test;
  if (isGuarding && static_cast<size_t>(alignment) == TensorAlignment)
    return registry().allocate(bytes);
  void *memory = nullptr;
  if (posix_memalign(&memory, std::max(static_cast<size_t>(alignment), sizeof(void *)), bytes))
    throw std::bad_alloc();
  return memory;
}

void operator delete(void *memory, std::align_val_t alignment) noexcept {
  using namespace gradus::test;
  if (static_cast<size_t>(alignment) != TensorAlignment || !registry().release(static_cast<std::byte *>(memory)))
    free(memory);
}

void operator delete(void *memory, size_t, std::align_val_t alignment) noexcept { operator delete(memory, alignment); }
