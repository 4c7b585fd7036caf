#pragma once

#include "ir/Primitives.h"
#include "passes/autodiff/Activity.h"

namespace gradus::differentiation {

/// A gradient, and a 0-d `Bool` that says whether the loss depends on the value at all in this run. If it does not, the
/// gradient is exactly zero.
struct Gradient {
  Val value;
  Val reached;
};

/// What all blocks of one backward pass share.
struct Context {
  Builder &builder;
  ValueSet active;
  /// The only constant flags, so that identity tells them.
  Val yes, no;
  bool boundsTapes;

  Val either(Val a, Val b) const;
  /// The active values that `node` reads in its blocks.
  SmallVector<Value *> activeCaptures(const Node &node) const;
  /// Makes each copy as active as its original.
  void markCopies(const ValueMap &map);
};

/// `backward`, or `backward/SCOPE`.
StringRef backwardScope(Graph &graph, StringRef forwardScope);

/// The backward pass of one block: collects the contributions to each value's gradient, and passes them on node by
/// node.
class Backward {
public:
  explicit Backward(Context &context) : context(context) {}

  /// Does nothing if `value` is not active or the gradient is null.
  void add(Value *value, Gradient gradient);
  /// Takes the sum of what was added for `value`; null if there is nothing.
  Gradient take(Value *value);
  /// The same, with zeros for nothing.
  Gradient takeOrZeros(Value *value);
  /// Takes what was added for `value` onto a running total, whose element type may be wider.
  Gradient takeOnto(Gradient total, Value *value);

  /// Passes the gradients of the nodes' outputs to what they read, last node first.
  void sweep(ArrayRef<Node *> nodes);
  /// Copies the nodes of `block` to the builder, with its inputs bound to `arguments`, and sweeps the copies, starting
  /// from one gradient for each of the block's results.
  void recomputeAndSweep(const Block &block, const Vals &arguments, ArrayRef<Gradient> ofResults);

  Context &context;

private:
  Gradient takeSum(Value *value, Gradient initial, DType dtype);
  void throughOperator(const Node &node, ArrayRef<Gradient> incoming);

  llvm::DenseMap<const Value *, SmallVector<Gradient, 1>> contributions;
};

/// Copies `node` to the builder, as `Block::insertCopy` does, but for the checks, which the forward pass has made. So
/// this is null for a check.
Node *recompute(Builder &builder, const Node &node, ValueMap &map);
/// `value`, or a wait for it if a task computes it.
Val awaited(Val value);

// Each adds to `backward` the gradients of what `node` reads, given those of its outputs, some of which may be null.

void throughBranch(Backward &backward, const Node &node, ArrayRef<Gradient> incoming);
void throughTask(Backward &backward, const Node &node, ArrayRef<Gradient> incoming);
/// Also extends the loop, to keep what the backward pass needs.
void throughLoop(Backward &backward, Node &node, ArrayRef<Gradient> incoming);

} // namespace gradus::differentiation
