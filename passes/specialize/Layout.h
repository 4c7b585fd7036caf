#pragma once

#include "ir/Graph.h"

namespace gradus::partial {

/// PyTorch's codes.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// Where PyTorch would keep a tensor's elements. It decides only what aliases what, never where Gradus keeps them.
struct Layout {
  /// A size that the data decide counts as 2.
  Ints sizes;
  Ints strides;
  int64_t offset = 0;

  /// Without gaps, with the axes in this order from the outermost.
  static Layout dense(const Type &type, ArrayRef<int64_t> order);
  /// Row-major where the format does not fit the rank.
  static Layout dense(const Type &type, MemoryFormat format = MemoryFormat::Contiguous);

  /// The axes by falling stride. Those that are repeated or of size 1 keep their place.
  Ints order() const;
  bool has(MemoryFormat format) const;
  /// Whether an axis repeats one element, as after `expand`.
  bool overlaps() const;
  /// The layout of the result of a view primitive on this; nothing if no strides describe it.
  std::optional<Layout> after(const Node &view) const;
};

} // namespace gradus::partial
