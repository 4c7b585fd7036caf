#pragma once

#include "passes/specialize/Tensors.h"

namespace gradus::partial {

/// The structure of an item as it leaves or enters a block. Only tensors can cross, so the paths that meet agree on one
/// outline, each flattens its item by that, and the item is rebuilt from the tensors on the other side.
struct Outline {
  /// For a tensor, `item.value` is what it held when it was captured.
  Item item;
  /// Every path has this very item, from outside the block, so nothing needs to cross.
  bool isFixed = false;
  /// Of a number, a tensor or a stack.
  Type type;
  /// A tuple's items, a container's contents, or what an optional holds.
  std::vector<Outline> parts;
  /// The cells that the item is on some path.
  SmallVector<Cell *, 1> origins;

  bool is(Item::Kind kind) const { return item.is(kind); }
};

class Outliner {
public:
  Outliner(Builder &builder, Heap &heap, Tensors &tensors) : builder(builder), heap(heap), tensors(tensors) {}

  /// The outline of an item at the end of the current region, whose block is `inner`; or, without one, before a region.
  Outline capture(const Item &item, const Block *inner, int depth = 0);
  /// The outline that holds both. What none can hold is `Unknown`, which is an error only if it is used.
  Outline merge(const Outline &a, const Outline &b) const;
  /// Whether `merged`, which holds `former`, is no wider than that.
  bool isStable(const Outline &former, const Outline &merged) const;
  /// Whether a part that crosses shares a cell with something from outside its region, which has ended.
  bool aliasesOutside(const Outline &outline) const;
  /// Appends the tensors of `captured`, in the form that `common` gives them.
  void flatten(const Outline &common, const Outline &captured, Vals &flat);
  /// Makes an item from new values, one of each type that `flatten` gives.
  Item rebuild(const Outline &common, function_ref<Value *(const Type &)> nextValue);

private:
  Outline unknown(const Outline &a, const Outline &b) const;
  Outline mergeLeaves(const Outline &a, const Outline &b) const;
  Outline mergeAsStack(const Outline &a, const Outline &b) const;
  Val flattenLeaf(const Type &type, const Outline &captured);

  Builder &builder;
  Heap &heap;
  Tensors &tensors;
};

} // namespace gradus::partial
