#pragma once

#include "ir/Builder.h"
#include "passes/kernels/ChooseLayouts.h"

namespace gradus {

bool isViewOrConvert(const Value &value);
/// What a value is a view or a conversion of.
Value &baseOf(Value &value);
/// The same view of what `change` makes of its base.
Val changeBase(Val x, function_ref<Val(Val)> change);
/// Where an operand's elements will lie, with the gaps that buffers get.
std::optional<Runs> runsOf(const Value &operand, int depth = 0);
/// A copy whose axes lie in `order`.
Val copyWith(Val x, ArrayRef<int64_t> order);

/// What `chooseLayouts` has decided so far, and what the weights ask of the values that end up in them.
class KnownLayouts {
public:
  /// The layout of the weight that a value ends up in.
  struct Demand {
    Ints strides;
    const Layout *exact = nullptr; ///< Set if no view lies on the way.
  };

  KnownLayouts(Block &body, StateLayouts &state) : body(body), state(state) { findPathsToWeights(); }

  /// Null if the value is not in the state.
  std::optional<Layout> *stateOf(const Value &value);
  /// Whether its base is in the state, and has no layout yet.
  bool isOpen(Value &value);
  Ints strides(Value &value);
  /// The strides, once a layout that is still open has been fixed as row-major.
  Ints settle(Value &value);
  /// If so, an elementwise node must stay, since the ways of its operands go through it.
  bool leadsToWeight(const Value &value) const { return paths.contains(&value); }
  std::optional<Demand> demandOn(const Value &value);
  /// For a value that is about to be erased.
  void forget(const Value &value) { paths.erase(&value); }

  /// The same view of a copy of its base in which the axis that has `stride` is innermost.
  Val transposeBase(Val view, int64_t stride);

private:
  struct Path {
    const Node *user;
    int length;
  };

  void findPathsToWeights();

  Block &body;
  StateLayouts &state;
  llvm::DenseMap<const Value *, Path> paths;
};

} // namespace gradus
