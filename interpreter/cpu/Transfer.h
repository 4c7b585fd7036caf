#pragma once

#include "ir/Tensor.h"
#include "passes/kernels/Strides.h"

namespace gradus {

/// A copy between a row-major tensor and one in a layout, which threads can share.
class Transfer {
public:
  enum class Direction : uint8_t { ToLayout, FromLayout };

  struct Loop {
    int64_t trips;
    int64_t fromStride;
    int64_t toStride;
  };

  /// The tensors must outlive this.
  Transfer(const Tensor &from, const Tensor &to, const Layout &layout, Direction direction);

  /// Copies one of `count` parts, which lie one after the other in the destination.
  void run(unsigned index = 0, unsigned count = 1) const;

private:
  const Tensor &from;
  const Tensor &to;
  SmallVector<Loop> loops; ///< From the destination's outermost.
};

} // namespace gradus
