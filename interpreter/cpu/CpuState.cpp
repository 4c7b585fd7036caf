#include "interpreter/cpu/CpuState.h"

#include "interpreter/cpu/Team.h"
#include "interpreter/cpu/Transfer.h"
#include "ir/Memory.h"
#include "ir/Pages.h"

#include "llvm/Support/MathExtras.h"

#include <cstring>

namespace gradus {
namespace {

using enum Transfer::Direction;

/// Threads that shared a smaller tensor would wait for the same huge pages.
constexpr int64_t MinSharedBytes = 4 << 20;

} // namespace

bool isAllZeroBits(const Tensor &tensor) {
  const std::byte *bytes = tensor.data();
  return !tensor.numel() || (*bytes == std::byte{0} && !std::memcmp(bytes, bytes + 1, tensor.byteCount() - 1));
}

int64_t placedBytes(DType dtype, ArrayRef<int64_t> sizes, const Layout &layout) {
  return inOddLines(layout.span(sizes) * byteSize(dtype));
}

void CpuState::set(StringRef name, Tensor tensor) {
  Entry &entry = tensors[name];
  if (entry.layout)
    Transfer(tensor.sizes(), *entry.layout, ToLayout).run(tensor, entry.tensor);
  else
    entry.tensor = std::move(tensor);
}

Tensor CpuState::get(StringRef name) const {
  const Entry &entry = tensors.find(name)->second;
  if (!entry.layout)
    return entry.tensor.clone();
  Tensor copy(entry.tensor.dtype(), entry.tensor.sizes());
  Transfer(copy.sizes(), *entry.layout, FromLayout).run(entry.tensor, copy);
  return copy;
}

StateLayouts CpuState::layouts() const {
  StateLayouts all;
  for (const auto &entry : tensors)
    all[entry.getKey()] = entry.getValue().layout;
  return all;
}

void CpuState::place(const StateLayouts &chosen, Team &team) {
  SmallVector<std::pair<Entry *, const Layout *>> moving;
  int64_t total = 0;
  for (auto &named : tensors)
    if (const std::optional<Layout> &layout = chosen.find(named.getKey())->second; layout && !named.second.layout) {
      moving.emplace_back(&named.second, &*layout);
      total += placedBytes(named.second.tensor.dtype(), named.second.tensor.sizes(), *layout);
    }
  // A tensor exists twice until it has moved, so the largest go while little else is resident.
  std::ranges::sort(moving, std::greater(), [](const auto &move) { return move.first->tensor.byteCount(); });

  struct Copy {
    /// No tensor for zeros.
    Tensor from;
    const Entry *to;

    void run(unsigned index, unsigned count) const {
      const Tensor &tensor = to->tensor;
      if (from)
        return Transfer(from.sizes(), *to->layout, ToLayout).consume(from, tensor, index, count);
      int64_t share = placedBytes(tensor.dtype(), tensor.sizes(), *to->layout) / count;
      touchMemory(tensor.data() + share * index, share);
    }
  };
  std::vector<Copy> large, small;
  int64_t smallBytes = 0;
  std::shared_ptr<std::byte> memory = allocatePages(total, /*isWritten=*/false);
  std::byte *next = memory.get();
  for (auto [entry, layout] : moving) {
    Tensor given = std::move(entry->tensor);
    *entry = {Tensor(given.dtype(), given.sizes(), next, memory), *layout};
    next += placedBytes(given.dtype(), given.sizes(), *layout);
    bool isSmall = given.byteCount() < MinSharedBytes;
    smallBytes += isSmall ? given.byteCount() : 0;
    if (given.numel())
      (isSmall ? small : large).push_back({isAllZeroBits(given) ? Tensor() : std::move(given), entry});
  }

  // Zeros take no memory yet, so they go last.
  std::ranges::stable_partition(large, [](const Copy &copy) { return static_cast<bool>(copy.from); });
  for (Copy &copy : large) {
    team.run(team.size(), [&](unsigned index) { copy.run(index, team.size()); });
    copy.from = {};
  }

  // Each thread takes a run of neighbours.
  unsigned count = std::min<int64_t>(team.size(), 1 + smallBytes / MinSharedBytes);
  team.run(count, [&](unsigned index) {
    int64_t before = 0;
    for (Copy &copy : small) {
      if (before * count / smallBytes == index) {
        copy.run(0, 1);
        copy.from = {};
      }
      before += copy.to->tensor.byteCount();
    }
  });
}

} // namespace gradus
