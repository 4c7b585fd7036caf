#pragma once

#include "interpreter/runtime/Kernel.h"
#include "interpreter/runtime/Sort.h"
#include "interpreter/runtime/Team.h"

// A `Plan` (passes/kernels/Plan.h, which explains the terms) with nothing left of the graph.

namespace gradus::runtime {

struct Address {
  enum Place : int32_t { Captured, Result, Arena, Share, Chunk, Piece };
  Place place;
  int32_t number; ///< Of a captured value or a result.
  int64_t offset;
  int64_t bytesPerPart; ///< Or for each piece, if that is the place.
};

struct Call {
  /// In place of a kernel's number: the frame's exchanger performs the launch.
  static constexpr int32_t Exchange = -1;

  int32_t kernel;
  int32_t launch;
  List<Address> slots;
  List<Sort> sort;       ///< One, in place of the kernel, or none.
  int64_t unitsPerPiece; ///< Rows, or columns if there are no rows.
  int64_t columnCount;
  int32_t columnStep;
  int32_t hasRows;
};

struct Strip {
  List<Call> calls;
  int64_t pieces;
  int64_t step;
};

struct Group {
  List<Strip> strips;
  int64_t parts;
  int64_t chunk;
  uint32_t rowThreads;
  uint32_t columnThreads;
  int32_t needsBarrier;
  int32_t isGuarded;
  int64_t isReplicated;
};

struct Copy {
  Address from;
  Address to;
  int64_t bytes;
};

struct Region {
  List<Group> groups;
  List<Address> reports; ///< For each check.
  List<Copy> copies;
  int64_t localBytes;
  uint32_t threads;
  uint32_t maxSlots;
};

/// Times the first thread's work.
class Stopwatch {
public:
  /// In place of a launch's number: the wait at a barrier.
  static constexpr int32_t Wait = -1;

  virtual void start(int32_t launch) = 0;
  virtual void stop() = 0;

protected:
  ~Stopwatch() = default;
};

/// Sends and receives for one of several ranks, on the first thread.
class Exchanger {
public:
  virtual void perform(int32_t launch) = 0;
  /// Called after each group.
  virtual void progress() = 0;

protected:
  ~Exchanger() = default;
};

/// What a region runs on.
struct Frame {
  Tables tables;
  const Kernel *kernels = nullptr;
  std::byte *const *captured = nullptr;
  std::byte *const *results = nullptr;
  std::byte *arena = nullptr;
  std::byte *scratch = nullptr;
  int64_t scratchPerThread = 0;
  /// Whether the kernels take subnormal floats for 0, which is faster.
  bool flushesSubnormals = false;
  Stopwatch *stopwatch = nullptr;
  Exchanger *exchanger = nullptr;
};

struct FailedCheck {
  int64_t number = -1;
  /// The bits of an `int64_t` or a `double`.
  int64_t offender = 0;

  explicit operator bool() const { return number >= 0; }
};

/// Runs on `threads` of the team. Fewer than the region was planned for take several shares each, and give the same
/// bits. After a failed check the captured values are as they were.
FailedCheck run(const Region &region, const Frame &frame, Team &team, unsigned threads);

} // namespace gradus::runtime
