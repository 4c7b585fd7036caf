#include "interpreter/runtime/Transfer.h"

namespace gradus::runtime {
namespace {

/// A piece of this many elements stays in the first cache, on both sides.
constexpr int64_t PieceElements = 1024;
constexpr int64_t MinInnerTrips = 8;

template <class Element> void copyNested(const Element *from, Element *to, const Loop *loops, int64_t depth) {
  auto [trips, fromStride, toStride] = *loops;
  if (depth > 1) {
    for (int64_t trip = 0; trip < trips; ++trip)
      copyNested(from + trip * fromStride, to + trip * toStride, loops + 1, depth - 1);
  } else if (fromStride == 1 && toStride == 1) {
    __builtin_memcpy(to, from, trips * sizeof(Element));
  } else {
    for (int64_t trip = 0; trip < trips; ++trip)
      to[trip * toStride] = from[trip * fromStride];
  }
}

/// Short loops go outside, and so do long strides: they tend to be powers of two, whose lines evict each other.
bool goesOutside(const Loop &a, const Loop &b) {
  if (bool isShort = a.trips < MinInnerTrips; isShort != (b.trips < MinInnerTrips))
    return isShort;
  return max(a.fromStride, a.toStride) > max(b.fromStride, b.toStride);
}

template <class Element> void copyPiece(const Element *from, Element *to, const Loop *loops, int64_t depth) {
  Loop ordered[MaxTransferLoops];
  for (int64_t next = 0; next < depth; ++next) {
    int64_t place = next;
    for (; place > 0 && goesOutside(loops[next], ordered[place - 1]); --place)
      ordered[place] = ordered[place - 1];
    ordered[place] = loops[next];
  }
  copyNested(from, to, ordered, depth);
}

/// Halves the loop that reaches furthest until a piece is left. `loops` are as they were afterwards.
template <class Element> void copyInPieces(const Element *from, Element *to, Loop *loops, int64_t depth) {
  auto reach = [](const Loop &loop) { return (loop.trips - 1) * min(loop.fromStride, loop.toStride); };
  int64_t elements = 1;
  Loop *longest = loops;
  for (Loop *loop = loops; loop != loops + depth; ++loop) {
    elements *= loop->trips;
    longest = reach(*loop) > reach(*longest) ? loop : longest;
  }
  if (elements == 0)
    return;
  if (depth == 1 || elements <= PieceElements)
    return copyPiece(from, to, loops, depth);
  int64_t trips = longest->trips, half = trips / 2;
  longest->trips = half;
  copyInPieces(from, to, loops, depth);
  longest->trips = trips - half;
  copyInPieces(from + half * longest->fromStride, to + half * longest->toStride, loops, depth);
  longest->trips = trips;
}

} // namespace

void transfer(Span<Loop> loops, int64_t elementBytes, const std::byte *from, std::byte *to, unsigned index,
              unsigned count) {
  Loop part[MaxTransferLoops];
  __builtin_memcpy(part, loops.data, loops.size * sizeof(Loop));
  Loop &outer = part[0];
  int64_t first = outer.trips * index / count;
  outer.trips = outer.trips * (index + 1) / count - first;
  auto copy = [&]<class Element>(Element) {
    copyInPieces(reinterpret_cast<const Element *>(from) + first * outer.fromStride,
                 reinterpret_cast<Element *>(to) + first * outer.toStride, part, loops.size);
  };
  switch (elementBytes) {
  case 1: return copy(uint8_t{});
  case 2: return copy(uint16_t{});
  case 4: return copy(uint32_t{});
  default: return copy(uint64_t{});
  }
}

} // namespace gradus::runtime
