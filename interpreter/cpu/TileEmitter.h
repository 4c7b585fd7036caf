#pragma once

#include "interpreter/cpu/Blocking.h"
#include "interpreter/cpu/PrefetchQueue.h"
#include "interpreter/cpu/StageEmitter.h"

namespace gradus {

/// Emits the function that multiplies one block for `height` rows and `width` columns, all in registers:
///   void tile(const void *term, const void *factor, void *sums, int64 depth, bool addsToSums, const void *queue)
llvm::Function &emitTile(llvm::Module &module, const Stage &stage, const Blocking &blocking, const Machine &machine,
                         PrefetchQueue::Pace pace, int64_t height, int64_t width);

/// The same for a tile of full height and all its terms, as part of the current function. Gives the sums, row by row.
Registers emitTileInPlace(IRBuilder &ir, const Stage &stage, const Blocking &blocking, const Machine &machine,
                          const PrefetchQueue &queue, int64_t width, Register term, Register factor);

} // namespace gradus
