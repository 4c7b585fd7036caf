#pragma once

#include "interpreter/codegen/Scope.h"

namespace gradus {

/// Prefetches the slots that have a `readAhead`, from front to back and an equal share for each step of the work.
class ReadAhead {
public:
  ReadAhead() = default;
  /// The whole stage takes so many `steps`. This call starts at the row `first`, or that column if there are no rows.
  ReadAhead(Scope scope, Register first, int64_t steps);

  void advance(IRBuilder &ir, int64_t steps = 1) const;

private:
  struct Stream {
    Register cursor;
    int64_t bytes;
    bool isWritten;
  };
  SmallVector<Stream> streams;
};

/// Prefetches the start of `length` elements.
void prefetchRow(Scope &scope, SlotAccess access, int64_t length);

/// Prefetches the rows of large tables that the data will pick some steps after `position` of `variable`, but before
/// `end`. `scope` has the variables outside that one bound; `firstColumn` is null if the columns are among them.
void prefetchLookups(const Scope &scope, int variable, Register position, Register end, Register firstColumn);
/// Prefetches those that no earlier step can ask for. In a short chunk they are most of them.
void prefetchFirstLookups(const Scope &scope, int variable, Register begin, Register end, Register firstColumn);

} // namespace gradus
