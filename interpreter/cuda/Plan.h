#pragma once

#include "interpreter/cuda/Prepare.h"

namespace gradus::cuda {

struct Buffer {
  enum Place : uint8_t {
    Kept, ///< In the state.
    Constant,
    Input,  ///< Comes from the host for each run.
    Output, ///< Goes to the host after each run.
    Arena,
  };
  Place place = Arena;
  int64_t bytes = 0;
  const Value *value = nullptr;
  /// Within its place. Each tensor of the state is a place of its own.
  int64_t offset = 0;
};

/// One launch: a call of a library, or independent grids that are one kernel and each take a range of its blocks.
using Step = SmallVector<int, 1>;

/// How the device runs a region: steps in order, over buffers whose places are fixed.
struct Plan {
  struct Check {
    const Node *node;
    int report; ///< An output of a flag and an offending element, 8 bytes each, which starts as zeros.
  };

  /// Those of the region's captured values come first, in order.
  std::vector<Buffer> buffers;
  SmallVector<int> results;
  std::vector<Job> jobs;
  std::vector<Step> steps;
  std::vector<Check> checks;
  /// By place.
  std::array<int64_t, Buffer::Arena + 1> bytes{};

  int addBuffer(Buffer buffer) {
    buffers.push_back(buffer);
    return buffers.size() - 1;
  }
};

/// Plans a region that `prepare` made, with `calls`. Without `mergesGrids`, each step is one job. Throws a
/// `Diagnostic`.
Plan planRegion(const Node &region, const State &state, ArrayRef<KeptCall> calls, SupportTest isSupported,
                bool mergesGrids);

} // namespace gradus::cuda
