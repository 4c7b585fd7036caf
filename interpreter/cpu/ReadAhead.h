#pragma once

#include "interpreter/codegen/Scope.h"

namespace gradus {

/// Prefetches the slots that have a `readAhead`, from front to back and an equal share for each step of the work.
class ReadAhead {
public:
  ReadAhead() = default;
  ReadAhead(Scope &scope, Register firstRow);

  /// For each vector of columns, and in a sweep for each of its terms.
  void advance(IRBuilder &ir) const;

private:
  struct Stream {
    Register cursor;
    int64_t bytes;
    bool isWritten;
  };
  SmallVector<Stream> streams;
};

} // namespace gradus
