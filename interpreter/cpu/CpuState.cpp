#include "interpreter/cpu/CpuState.h"

#include "interpreter/cpu/Pages.h"

#include "llvm/Support/MathExtras.h"

#include <cstring>

namespace gradus {
namespace {

struct CopyLoop {
  int64_t trips;
  int64_t fromStride;
  int64_t toStride;
};

template <class Element> void copyStrided(const Element *from, Element *to, ArrayRef<CopyLoop> loops) {
  const CopyLoop &loop = loops.front();
  for (int64_t trip = 0; trip < loop.trips; ++trip)
    if (loops.size() > 1)
      copyStrided(from + trip * loop.fromStride, to + trip * loop.toStride, loops.drop_front());
    else
      to[trip * loop.toStride] = from[trip * loop.fromStride];
}

/// Copies between a row-major tensor and one in `layout`, in either direction.
void transfer(const Tensor &from, const Tensor &to, const Layout &layout, bool isToLayout) {
  if (layout.isRowMajor(from.sizes()) || !from.numel()) {
    std::copy_n(from.data(), from.byteCount(), to.data());
    return;
  }
  SmallVector<CopyLoop> loops;
  for (auto [axis, size, plain, stride] :
       llvm::enumerate(from.sizes(), rowMajorStrides(from.sizes()), layout.strides)) {
    bool isBlocked = layout.block && axis == layout.blockAxis;
    if (isBlocked)
      loops.push_back({size / layout.block, plain * layout.block, layout.blockStride});
    if (size > 1)
      loops.push_back({isBlocked ? layout.block : size, plain, stride});
  }
  llvm::sort(loops, [](const CopyLoop &a, const CopyLoop &b) { return a.toStride > b.toStride; });
  for (CopyLoop &loop : loops)
    if (!isToLayout)
      std::swap(loop.fromStride, loop.toStride);
  switch (byteSize(from.dtype())) {
  case 1: return copyStrided(from.dataAs<uint8_t>(), to.dataAs<uint8_t>(), loops);
  case 2: return copyStrided(from.dataAs<uint16_t>(), to.dataAs<uint16_t>(), loops);
  case 4: return copyStrided(from.dataAs<uint32_t>(), to.dataAs<uint32_t>(), loops);
  default: return copyStrided(from.dataAs<uint64_t>(), to.dataAs<uint64_t>(), loops);
  }
}

/// An odd number of cache lines, so that a weight and its moments do not share cache sets.
int64_t bytesFor(const Tensor &tensor, const Layout &layout) {

  return (llvm::divideCeil(layout.span(tensor.sizes()) * byteSize(tensor.dtype()), CacheLine) | 1) * CacheLine;
}

} // namespace

void CpuState::set(StringRef name, Tensor tensor) {
  Entry &entry = tensors[name];
  if (entry.layout)
    transfer(tensor, entry.tensor, *entry.layout, true);
  else
    entry.tensor = std::move(tensor);
}

Tensor CpuState::get(StringRef name) const {
  const Entry &entry = tensors.find(name)->second;
  if (!entry.layout)
    return entry.tensor.clone();
  Tensor copy(entry.tensor.dtype(), entry.tensor.sizes());
  transfer(entry.tensor, copy, *entry.layout, false);
  return copy;
}

StateLayouts CpuState::layouts() const {
  StateLayouts all;
  for (const auto &entry : tensors)
    all[entry.getKey()] = entry.getValue().layout;
  return all;
}

void CpuState::place(const StateLayouts &chosen) {
  SmallVector<std::pair<Entry *, const Layout *>> moving;
  int64_t total = 0;
  for (auto &named : tensors)
    if (const std::optional<Layout> &layout = chosen.find(named.getKey())->second; layout && !named.second.layout) {
      moving.emplace_back(&named.second, &*layout);
      total += bytesFor(named.second.tensor, *layout);
    }
  std::shared_ptr<std::byte> memory = allocatePages(total);
  std::byte *next = memory.get();
  for (auto [entry, layout] : moving) {
    Tensor placed(entry->tensor.dtype(), entry->tensor.sizes(), next, memory);
    transfer(entry->tensor, placed, *layout, true);
    next += bytesFor(placed, *layout);
    *entry = {std::move(placed), *layout};
  }
}

} // namespace gradus
