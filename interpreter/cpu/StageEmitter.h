#pragma once

#include "interpreter/codegen/Scope.h"
#include "interpreter/cpu/Machine.h"

namespace gradus {

/// The arguments of a `Kernel`, after its slots.
struct KernelArguments {
  Register rowBegin, rowEnd, columnBegin, columnEnd, scratch;
};

/// Adds a stage to the module as a `Kernel` of this name.
void emitStage(llvm::Module &module, StringRef name, const Stage &stage, const Machine &machine);

/// A function with the attributes that all of a kernel's code has.
llvm::Function &createFunction(llvm::Module &module, StringRef name, ArrayRef<llvm::Type *> parameters);

/// Calls `body` for each run of rows that differ only in the last of `stage.rows`, with the others bound, and with that
/// variable's range. A run has at most `maxLength` rows, if that is not 0.
void forEachRowRun(const Scope &scope, const KernelArguments &range, int64_t maxLength, Registers &carried,
                   function_ref<void(Scope &, Register begin, Register end)> body);

/// Calls `body` with `variable` along the lanes, over [begin, end). `tail` is the number of lanes in use in a last,
/// partial vector: 0 if there never is one, nothing if only the run shows it.
void forEachVector(const Scope &scope, int variable, unsigned lanes, Register begin, Register end,
                   std::optional<int64_t> tail, Registers &carried, function_ref<void(Scope &)> body);

} // namespace gradus
