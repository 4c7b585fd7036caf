#pragma once

#include "interpreter/codegen/Control.h"

namespace gradus {

/// Cache lines that a tile asks for, a few at each of its steps. Asked for all at once, they would fill the
/// processor's buffers for misses, and the arithmetic would wait.
class PrefetchQueue {
public:
  /// How a tile empties a queue.
  struct Pace {
    int64_t steps = 0;
    /// 0 if there is no queue.
    int64_t linesPerStep = 0;

    int64_t capacity() const { return steps * linesPerStep; }
    /// Asks for one step's lines.
    void emitStep(IRBuilder &ir, Register entries, Register step) const;
  };

  /// Makes room in the current function's frame.
  PrefetchQueue(IRBuilder &ir, Pace pace);

  Register entries() const { return list; }
  /// Starts the next tile's lines. Those left from an earlier tile are in the cache, and cost little.
  void clear() const;
  /// Asks at once for the lines that the tile has no step for.
  void push(Register first, int64_t bytes) const;

  const Pace pace;

private:
  IRBuilder &ir;
  Register list = nullptr;
  Register count = nullptr;
};

} // namespace gradus
