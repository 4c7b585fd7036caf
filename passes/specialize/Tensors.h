#pragma once

#include "ir/Operator.h"
#include "passes/specialize/Heap.h"
#include "passes/specialize/Layout.h"

namespace gradus::partial {

/// One node of a view's formula, to be applied again to a newer first operand.
struct ViewStep {
  const Operator *op;
  Arg::List args;
};

/// A tensor of the user's program: all of a storage, or a view of another tensor.
struct TensorObject {
  Cell *storage = nullptr;
  Region region = 0;
  /// How many tensors there were before this one.
  size_t serial = 0;
  Layout layout;
  /// Null for the tensor that is all of the storage.
  TensorObject *parent = nullptr;
  std::vector<ViewStep> steps;
  /// Of `detach`, which shares its parent's elements but has a history of its own: what its gradient goes to.
  Cell *history = nullptr;
  /// What an operator that changes sizes in place, such as `t_`, has turned this tensor into.
  TensorObject *successor = nullptr;

  /// The value, for as long as the storage holds `cachedFrom` and `cachedIn` is open.
  Val cached;
  const Value *cachedFrom = nullptr;
  Region cachedIn = 0;
};

/// Gives tensors that alias and change, as PyTorch's do, a value in a graph where nothing does. A storage holds its
/// current value; a view is read by applying its steps to that, and written by inverting them.
class Tensors {
public:
  Tensors(Builder &builder, Heap &heap) : builder(builder), heap(heap) {}

  /// A tensor with a storage of its own.
  TensorObject &create(Val value) { return create(value, Layout::dense(value.type()), heap.current()); }
  TensorObject &create(Val value, Layout layout, Region region);
  /// The tensor of an item, as it is now.
  static TensorObject &of(const Item &item);

  size_t count() const { return objects.size(); }
  bool isKnown(const TensorObject &tensor) const { return tensor.storage->contents.is(Item::Kind::Value); }
  Val read(TensorObject &tensor);
  /// `value` has the tensor's type and sizes. With `keepsHistory` gradients flow as if nothing had been written.
  void write(TensorObject &tensor, Val value, bool keepsHistory = false);
  /// Makes `tensor` another one, for every value that stands for it.
  void replace(TensorObject &tensor, TensorObject &successor);

  /// The results of `formula` on the value of `source`, as views of it. With `mayCopy`, a result that no strides
  /// describe has a storage of its own.
  std::vector<TensorObject *> view(TensorObject &source, bool mayCopy, function_ref<Vals(Val)> formula);
  TensorObject &detached(TensorObject &source);
  TensorObject &strided(TensorObject &source, const Ints &sizes, const Ints &strides, std::optional<int64_t> offset);
  /// `tensor`, but its present value passes no gradient back. What is written into it later does.
  TensorObject &withoutGradient(TensorObject &tensor, bool isNew);

private:
  TensorObject &childOf(TensorObject &parent);
  TensorObject &record(TensorObject &source, Val result, const Value *argument, bool mayCopy);
  void remember(TensorObject &tensor, Val value);
  Val replay(const ViewStep &step, Val operand);
  Val invert(ArrayRef<const ViewStep *> steps, Val whole, Val part);

  Builder &builder;
  Heap &heap;
  std::deque<TensorObject> objects;
};

} // namespace gradus::partial
