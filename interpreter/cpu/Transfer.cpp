#include "interpreter/cpu/Transfer.h"

#include "ir/Pages.h"

#include <sys/mman.h>

namespace gradus {

using runtime::Loop;

Transfer::Transfer(ArrayRef<int64_t> sizes, const Layout &layout, Direction direction) {
  if (layout.isRowMajor(sizes) || product(sizes) <= 1) {
    nest.push_back({product(sizes), 1, 1});
    return;
  }
  for (auto [axis, size, plain, stride] : llvm::enumerate(sizes, rowMajorStrides(sizes), layout.strides)) {
    bool isBlocked = layout.block && axis == layout.blockAxis;
    if (isBlocked)
      nest.push_back({size / layout.block, plain * layout.block, layout.blockStride});
    nest.push_back({isBlocked ? layout.block : size, plain, stride});
  }
  llvm::erase_if(nest, [](const Loop &loop) { return loop.trips == 1; });
  llvm::sort(nest, [](const Loop &a, const Loop &b) { return a.fromStride > b.fromStride; });
  if (direction == Direction::FromLayout)
    for (Loop &loop : nest)
      std::swap(loop.fromStride, loop.toStride);
}

void Transfer::run(const Tensor &from, const Tensor &to, unsigned index, unsigned count) const {
  runtime::transfer({nest.data(), std::ssize(nest)}, byteSize(from.dtype()), from.data(), to.data(), index, count);
}

void Transfer::consume(const Tensor &from, const Tensor &to, unsigned index, unsigned count) const {
  constexpr int64_t SliceBytes = 2 << 20;
  // Fewer would use only a part of each cache line that a transposition writes.
  constexpr int64_t MinTransposedTrips = 64;
  if (!from.isMapped() || from.byteCount() < SliceBytes)
    return run(from, to, index, count);
  auto [trips, stride, toStride] = nest.front();
  int64_t most = toStride == 1 ? trips / MinTransposedTrips : trips;
  int64_t slices = std::max<int64_t>(std::min(from.byteCount() / SliceBytes, most) / count, 1), total = slices * count;
  for (int64_t slice = index * slices; slice < (index + 1) * slices; ++slice) {
    run(from, to, slice, total);
    int64_t first = trips * slice / total, end = trips * (slice + 1) / total, bytes = stride * byteSize(from.dtype());
    advisePages(from.data() + first * bytes, (end - first) * bytes, MADV_DONTNEED);
  }
}

} // namespace gradus
