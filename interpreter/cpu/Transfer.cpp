#include "interpreter/cpu/Transfer.h"

namespace gradus {
namespace {

using Loop = Transfer::Loop;

/// A piece of this many elements stays in the first cache, on both sides.
constexpr int64_t PieceElements = 1024;
constexpr int64_t MinInnerTrips = 8;

template <class Element> void copyNested(const Element *from, Element *to, ArrayRef<Loop> loops) {
  auto [trips, fromStride, toStride] = loops.front();
  if (loops.size() > 1) {
    for (int64_t trip = 0; trip < trips; ++trip)
      copyNested(from + trip * fromStride, to + trip * toStride, loops.drop_front());
  } else if (fromStride == 1 && toStride == 1) {
    std::copy_n(from, trips, to);
  } else {
    for (int64_t trip = 0; trip < trips; ++trip)
      to[trip * toStride] = from[trip * fromStride];
  }
}

/// Halves the loop that reaches furthest until a piece is left. `loops` are as they were afterwards.
template <class Element> void copyInPieces(const Element *from, Element *to, llvm::MutableArrayRef<Loop> loops) {
  int64_t elements = 1;
  for (const Loop &loop : loops)
    elements *= loop.trips;
  if (loops.size() == 1)
    return copyNested(from, to, loops);
  if (elements <= PieceElements) {
    // Long strides tend to be powers of two, whose lines evict each other.
    SmallVector<Loop, 6> ordered(loops);
    std::ranges::sort(ordered, std::greater(), [](const Loop &loop) {
      return std::pair(loop.trips < MinInnerTrips, std::max(loop.fromStride, loop.toStride));
    });
    return copyNested(from, to, ordered);
  }
  Loop &longest = *std::ranges::max_element(
      loops, {}, [](const Loop &loop) { return (loop.trips - 1) * std::min(loop.fromStride, loop.toStride); });
  int64_t trips = longest.trips, half = trips / 2;
  longest.trips = half;
  copyInPieces(from, to, loops);
  longest.trips = trips - half;
  copyInPieces(from + half * longest.fromStride, to + half * longest.toStride, loops);
  longest.trips = trips;
}

} // namespace

Transfer::Transfer(const Tensor &from, const Tensor &to, const Layout &layout, Direction direction)
    : from(from), to(to) {
  if (layout.isRowMajor(from.sizes()) || from.numel() <= 1) {
    loops.push_back({from.numel(), 1, 1});
    return;
  }
  for (auto [axis, size, plain, stride] :
       llvm::enumerate(from.sizes(), rowMajorStrides(from.sizes()), layout.strides)) {
    bool isBlocked = layout.block && axis == layout.blockAxis;
    if (isBlocked)
      loops.push_back({size / layout.block, plain * layout.block, layout.blockStride});
    loops.push_back({isBlocked ? layout.block : size, plain, stride});
  }
  llvm::erase_if(loops, [](const Loop &loop) { return loop.trips == 1; });
  if (direction == Direction::FromLayout)
    for (Loop &loop : loops)
      std::swap(loop.fromStride, loop.toStride);
  llvm::sort(loops, [](const Loop &a, const Loop &b) { return a.toStride > b.toStride; });
}

void Transfer::run(unsigned index, unsigned count) const {
  SmallVector<Loop> part = loops;
  Loop &outer = part.front();
  int64_t first = outer.trips * index / count;
  outer.trips = outer.trips * (index + 1) / count - first;
  auto copy = [&]<class Element>(Element) {
    copyInPieces(from.dataAs<Element>() + first * outer.fromStride, to.dataAs<Element>() + first * outer.toStride,
                 part);
  };
  switch (byteSize(from.dtype())) {
  case 1: return copy(uint8_t{});
  case 2: return copy(uint16_t{});
  case 4: return copy(uint32_t{});
  default: return copy(uint64_t{});
  }
}

} // namespace gradus
