#pragma once

#include "ir/Support.h"

#include "llvm/IR/IRBuilder.h"

namespace gradus {

using IRBuilder = llvm::IRBuilder<>;
using Register = llvm::Value *;
using Registers = SmallVector<Register>;

/// Runs `body` while an index is below `end`. It gives the next index, and may change `carried`, which afterwards holds
/// the last values.
void emitWhile(IRBuilder &ir, Register begin, Register end, Registers &carried, function_ref<Register(Register)> body);

/// A loop with a fixed step; no loop if constants show that there is just one trip.
void emitFor(IRBuilder &ir, Register begin, Register end, int64_t step, Registers &carried,
             function_ref<void(Register)> body);
void emitFor(IRBuilder &ir, Register begin, Register end, int64_t step, function_ref<void(Register)> body);

void emitIf(IRBuilder &ir, Register condition, function_ref<void()> whenTrue, function_ref<void()> whenFalse = {});

/// Asks for the cache line `bytes` past `pointer`, which need not be a valid address.
void emitPrefetch(IRBuilder &ir, Register pointer, int64_t bytes, bool forWriting = false);
/// The same for the lines of so many `bytes` from `first`.
void emitPrefetches(IRBuilder &ir, Register first, int64_t bytes, bool forWriting = false);
/// Room for a value in the function's frame.
Register emitStackSlot(IRBuilder &ir, llvm::Type *type);
Register emitMin(IRBuilder &ir, Register a, Register b);
/// The value of a constant index.
std::optional<int64_t> knownValue(Register index);

} // namespace gradus
