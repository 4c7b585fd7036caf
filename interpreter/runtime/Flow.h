#pragma once

#include "interpreter/runtime/Support.h"

namespace gradus::runtime {

/// What happens between a graph's regions. The operands are variables, each of which points at a row-major tensor.
struct Action {
  enum Kind : int64_t {
    Run,  ///< Region `number`, with the values that it captures and then its results.
    Copy, ///< `number` bytes, from the first operand to the second.
    Swap, ///< The two operands exchange their memory.
    If,   ///< The first block if the operand holds, else the second.
    Loop, ///< The first block, at most operand 0 times and while operand 1 holds, with the trip's number in operand 2.
  };
  Kind kind;
  int64_t number;
  List<int32_t> operands;
  List<Action> blocks[2];
};

/// Takes the region's number and its operands. Gives false to end the run.
using RegionRunner = Callback<bool(int64_t, Span<int32_t>)>;

/// Gives false if a region did.
bool run(Tables tables, List<Action> actions, std::byte **variables, RegionRunner runRegion);

} // namespace gradus::runtime
