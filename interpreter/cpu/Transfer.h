#pragma once

#include "interpreter/runtime/Transfer.h"
#include "ir/Tensor.h"
#include "passes/kernels/Strides.h"

namespace gradus {

/// A copy between a row-major tensor and one in a layout, which threads can share.
class Transfer {
public:
  enum class Direction : uint8_t { ToLayout, FromLayout };

  Transfer(ArrayRef<int64_t> sizes, const Layout &layout, Direction direction);

  ArrayRef<runtime::Loop> loops() const { return nest; }
  /// Copies one of `count` parts, which lie one after the other in the row-major tensor.
  void run(const Tensor &from, const Tensor &to, unsigned index = 0, unsigned count = 1) const;
  /// The same to the layout. The pages of a mapped file leave the process as soon as they have been read.
  void consume(const Tensor &from, const Tensor &to, unsigned index, unsigned count) const;

private:
  SmallVector<runtime::Loop> nest;
};

} // namespace gradus
