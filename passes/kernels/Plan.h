#pragma once

#include "passes/kernels/ChooseLayouts.h"
#include "passes/kernels/Stage.h"

namespace gradus {

struct Buffer {
  enum Place : uint8_t {
    Captured, ///< The region's captured value number `offset`.
    Result,   ///< The region's result number `offset`.
    Arena,
    Share,   ///< Each thread's scratch, which holds that thread's parts.
    Chunk,   ///< The same, for only the parts that the thread is working on.
    Piece,   ///< The same, for only the pieces of one step of a strip.
    Replica, ///< Each thread's scratch, which holds all of it.
  };
  Place place = Arena;
  int64_t offset = 0;
  int64_t bytes = 0;
  /// It lies in what ranks exchange, and so shares its memory with nothing else.
  bool isInMessage = false;
  /// What it takes of the arena, or of each thread's scratch.
  int64_t heldBytes = 0;

  /// Whether its memory is used again for each chunk, or sooner.
  bool isFleeting() const { return place == Chunk || place == Piece; }
};

struct Launch {
  Stage stage;
  const Node *kernel = nullptr;
  SmallVector<int> buffers; ///< For each slot.
  /// Unless it is -1, this launch is no kernel: the first thread starts or finishes that exchange.
  int exchange = -1;
  bool isFinish = false;

  /// A copy onto itself, which is in no group: that of a scatter's base when it is done in place, or of a part that was
  /// computed into its concatenation.
  bool isIdle() const { return stage.isPlainCopy() && buffers[0] == buffers[1]; }
};

/// Launches in a row that pass on more than the cache holds, even for one part. They cut each part into `pieces`, and
/// all run on `step` of those before they take the next. With one piece, a step is the group's chunk.
struct Strip {
  size_t first = 0;
  size_t count = 0;
  int64_t pieces = 1;
  int64_t step = 1;
};

/// Launches that share out their work alike. The rows of each (its columns, if it has no rows) are cut into `parts`
/// equal parts. A thread takes a range of parts, and runs all the launches on `chunk` parts before it goes to the next,
/// so that what one launch writes is still in the cache for the next, and no thread waits for another.
struct Group {
  SmallVector<int> launches;
  int64_t parts = 1;
  int64_t chunk = 1;
  /// They cover the launches, in order.
  SmallVector<Strip, 1> strips;
  /// The threads form a grid of this size, and those beyond it rest.
  unsigned rowThreads = 1;
  unsigned columnThreads = 1;
  bool needsBarrier = false;
  /// The first to change the state: it and all after it are skipped if a check has failed.
  bool isGuarded = false;
  /// Each of the `columnThreads` takes all the columns.
  bool isReplicated = false;

  ArrayRef<int> launchesOf(const Strip &strip) const { return ArrayRef(launches).slice(strip.first, strip.count); }
  unsigned threads() const { return rowThreads * columnThreads; }
  /// The most parts that one thread takes.
  int64_t share() const { return (parts + rowThreads - 1) / rowThreads; }
  /// Whether each thread has the same piece of a row-local buffer in both groups, and no other thread has it.
  bool sharesAlike(const Group &other) const {
    return columnThreads == 1 && other.columnThreads == 1 && rowThreads == other.rowThreads &&
           (parts == other.parts || (parts % rowThreads == 0 && other.parts % rowThreads == 0));
  }
};

/// How a team of threads runs a region with no allocation.
struct Plan {
  struct Check {
    const Node *node;
    int report; ///< A buffer of a flag and the offending element, 8 bytes each.
  };
  /// A write that cannot be done in place, and so is copied once all else has succeeded.
  struct Copy {
    int from;
    int to;
  };

  /// A bucket of collectives, between two places in the arena. A sum has them at one place.
  struct Exchange {
    bool isGather;
    DType dtype;
    int64_t sent;
    int64_t received;
    int64_t bytes = 0;
  };

  /// Its inputs stand for the buffers that hold no value of the graph.
  std::unique_ptr<Block> temporaries;
  std::vector<Buffer> buffers;
  llvm::DenseMap<const Value *, int> bufferOf;
  std::vector<Launch> launches;
  std::vector<Group> groups;
  std::vector<Check> checks;
  std::vector<Copy> copies;
  std::vector<Exchange> exchanges;
  /// A hash of where things lie in the exchanges, on which all ranks must agree.
  uint64_t messageFormat = 0;
  int64_t arenaBytes = 0;
  int64_t localBytes = 0;
};

/// Plans a region that `fuse` made. Throws a `Diagnostic`.
Plan planRegion(const Node &region, const Target &target, const StateLayouts &state);

/// Plans every region, and states the outcome as attributes: a region's `arena` and `scratch` in bytes, and for each
/// kernel its `group` and the `memory` of its results (`"arena+128"`, `"scratch+0"`, `"result"`, `"in place"`). For
/// several threads a region also gets the `speedup` and the `spread` of its `Parallelism`. A collective's kernel gets
/// its `bucket`.
Error planMemory(Graph &graph, const Target &target, const StateLayouts &state);

} // namespace gradus
