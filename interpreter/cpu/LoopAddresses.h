#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace gradus {

/// Computes before each innermost loop the part of each address that the loop does not change, and hides its formula.
/// LLVM's strength reduction would try every way to group the terms, which takes a third of the code generator's time.
///   in the loop: p + 4 * (6144 * row + column + 24 * i)   becomes   before it: q = freeze(p + ...); in it: q + 96 * i
void hoistLoopAddresses(llvm::Function &function);

} // namespace gradus
