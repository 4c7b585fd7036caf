#pragma once

#include "interpreter/codegen/Arithmetic.h"
#include "passes/kernels/Stage.h"

namespace gradus {

/// Emits a stage's expressions at one place in its loops, each at most once. To open an inner loop, copy the scope and
/// bind the loop's variable in the copy. What does not depend on the variable along the lanes stays a scalar.
class Scope {
public:
  IRBuilder &ir;
  const Stage &stage;
  Arithmetic arithmetic;

  /// `slots` points at an array of the slots' pointers.
  Scope(IRBuilder &ir, const Target &target, const Stage &stage, Register slots);

  void bind(int variable, Register value);
  /// Binds each of `variables` to its digit of `position`.
  void bindDigits(ArrayRef<int> variables, Register position);
  /// The lanes take the values from `first` on. With `count`, only that many of them load and store.
  void bindLanes(int variable, Register first, unsigned lanes, Register count = nullptr);
  void bindAccumulators(ArrayRef<Register> values);
  /// Gives an expression a value that was computed elsewhere.
  void define(int expr, Register value) { exprs[expr] = value; }
  /// Emits all of `roots` that is already decided here, so that inner loops do not repeat it.
  void hoist(ArrayRef<int> roots);

  /// With every lane, if there are lanes.
  Register value(int expr) { return spread(compute(expr)); }
  Register spread(Register value) const;
  Register firstLane() const { return atoms[laneVariable]; }
  /// Null if all lanes are in use.
  Register activeLanes() const { return active; }
  /// Where the first lane's element is. The index must be linear in the variable along the lanes.
  Register address(int slot, const Index &index);
  Register load(int slot, const Index &index, Register mask = nullptr);
  void store(int slot, const Index &index, Register value);
  /// Stores the lanes of several values in turn, with the first one's at `index`.
  void storeInterleaved(int slot, const Index &index, ArrayRef<Register> values);
  /// Does the stage's stores, once all their values are computed: they may overwrite what those read.
  void storeResults();

private:
  Register compute(int expr);
  Register emit(const Expr &expr);
  Register atomValue(int atom, llvm::Type *laneType);
  /// With `laneType`, a vector of that type; else the first lane's `i64`.
  Register indexValue(const Index &index, llvm::Type *laneType = nullptr);
  Interval rangeOf(Index index);
  llvm::Type *narrowestLaneType(const Index &index) const;
  bool varies(Variables variables) const { return variables & only(laneVariable); }
  void storeRun(int slot, const Index &index, Register stored, int64_t share);
  Register zeros() const;
  Register withActive(Register mask) const;
  Register strideMask(Register mask, int64_t stride) const;

  Registers pointers;
  Registers atoms;
  Registers exprs;
  Registers accumulators;
  Variables bound = 0;
  int laneVariable = -1;
  unsigned lanes = 1;
  Register active = nullptr;
  /// How many lanes are active, where that is known and the target has no mask registers; else 0.
  int64_t knownLanes = 0;
  bool hasMaskRegisters;
};

} // namespace gradus
