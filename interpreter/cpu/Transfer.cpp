#include "interpreter/cpu/Transfer.h"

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
  if (direction == Direction::FromLayout)
    for (Loop &loop : nest)
      std::swap(loop.fromStride, loop.toStride);
  llvm::sort(nest, [](const Loop &a, const Loop &b) { return a.toStride > b.toStride; });
}

void Transfer::run(const Tensor &from, const Tensor &to, unsigned index, unsigned count) const {
  runtime::transfer({nest.data(), std::ssize(nest)}, byteSize(from.dtype()), from.data(), to.data(), index, count);
}

} // namespace gradus
