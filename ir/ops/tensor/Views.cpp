#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

/// Replaces a -1 among `sizes`, so that they hold `count` elements.
static Dims inferSizes(Val x, const Dims &wanted, const Dim &count) {
  Dims sizes = wanted;
  Dim *open = nullptr;
  Ints constants;
  for (Dim &size : sizes) {
    if (size == -1 && open)
      fail(x, "only one of the sizes {0} may be -1", toString(wanted));
    if (size == -1) {
      open = &size;
      size = 1;
    }
    if (size.isStatic())
      constants.push_back(size.constant());
  }
  nonNegative(x.builder(), sizes);
  if (!checkedProduct(constants))
    fail(x, "the sizes {0} hold too many elements", toString(wanted));
  if (open) {
    Dim known = product(sizes);
    if (known == 0)
      fail(x, "the -1 in the sizes {0} could be any size", toString(wanted));
    *open = count / known;
  }
  if (differ(product(sizes), count))
    fail(x, "the sizes {0} cannot hold the {1} elements of {2}", toString(wanted), count, x);
  return sizes;
}

static Val reshapeTo(Val x, const Dims &sizes) { return reshape(x, inferSizes(x, sizes, x.numel())); }
static Val reshapeLike(Val x, Val other) { return reshapeTo(x, other.sizes()); }

/// Gives the axes from `first` to `last` other sizes.
static Val replaceAxes(Val x, int64_t first, int64_t last, const Dims &replacement) {
  Dims all = x.sizes();
  Dims inner(all.begin() + first, all.begin() + last + 1);
  Dims sizes(all.begin(), all.begin() + first);
  sizes.append(replacement.empty() ? Dims{product(inner)} : inferSizes(x, replacement, product(inner)));
  sizes.append(all.begin() + last + 1, all.end());
  return reshape(x, sizes);
}

static Val flattenAxes(Val x, Axis first, Axis last) {
  if (first > last)
    fail(x, "the first axis to flatten, {0}, comes after the last, {1}", first.index, last.index);
  return first == last ? withAxis(x) : replaceAxes(x, first, last, {});
}

static Val unflattenAxis(Val x, Axis axis, const Dims &sizes) {
  requireRankAtLeast(x, 1);
  if (sizes.empty())
    fail(x, "needs at least one size");
  return replaceAxes(x, axis, axis, sizes);
}

static Val squeezeAxes(Val x, const Ints &candidates) {
  Ints axes;
  for (int64_t axis : x.rank() > 0 ? candidates : Ints()) {
    Dim size = x.size(axis);
    if (size == 1)
      axes.push_back(axis);
    else if (Val varying = size.dynamic())
      check(varying, varying != 1,
            gradus::format("the data give axis {0} the size 1, but they cannot decide a rank; squeeze only the axes "
                           "that always have size 1, or use reshape",
                           axis));
  }
  llvm::sort(axes);
  return squeeze(x, axes);
}

static Val atLeast(Val x, int64_t rank) {
  if (x.rank() == 2 && rank == 3)
    return unsqueeze(x, 2);
  return x.rank() >= rank ? x : atLeast(unsqueeze(x, 0), rank);
}

static void defineReshapes(OpSet &ops) {
  ops.composite("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)")
      .overload("aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor")
      .doc("The same elements under other sizes, of which one may be -1.")
      .body(reshapeTo);
  ops.composite("aten::view_as(Tensor(a) self, Tensor other) -> Tensor(a)")
      .doc("`view` with the sizes of `other`.")
      .body(reshapeLike);
  ops.composite("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)")
      .doc("As `view`, but copies where the strides allow no view.")
      .aliasing(Aliasing::IfStridesAllow)
      .body(reshapeTo);
  ops.composite("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)")
      .doc("`reshape` with the sizes of `other`.")
      .aliasing(Aliasing::IfStridesAllow)
      .body(reshapeLike);
  ops.composite("aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)")
      .doc("Merges the axes from `start_dim` to `end_dim`.")
      .aliasing(Aliasing::IfStridesAllow)
      .body(flattenAxes);
  ops.composite("aten::ravel(Tensor(a) self) -> Tensor(a)")
      .doc("All elements, as a vector.")
      .aliasing(Aliasing::IfStridesAllow)
      .body(flatten);
  ops.composite("aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)")
      .doc("Splits the axis `dim` into several.")
      .body(unflattenAxis);
  ops.composite("aten::squeeze(Tensor(a) self) -> Tensor(a)")
      .doc("Removes all axes of size 1. A size that the data decide must not be 1.")
      .body(+[](Val x) { return squeezeAxes(x, range(x.rank())); })
      .inPlace();
  ops.composite("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)")
      .doc("Removes the axis `dim` if its size is 1.")
      .body(+[](Val x, Axis axis) { return squeezeAxes(x, {axis}); })
      .inPlace();
  ops.composite("aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)")
      .doc("Removes those of the axes `dim` whose size is 1.")
      .body(+[](Val x, const Axes &axes) { return squeezeAxes(x, axes); })
      .inPlace();
  ops.composite("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)")
      .doc("Inserts an axis of size 1.")
      .body(+[](Val x, int64_t axis) { return unsqueeze(x, wrapAxis(x.builder(), axis, x.rank() + 1)); })
      .inPlace();
  for (int64_t rank : {1, 2, 3})
    ops.composite(gradus::format("aten::atleast_{0}d(Tensor(a) self) -> Tensor(a)", rank))
        .doc(gradus::format("Inserts axes of size 1 until there are {0}.", rank))
        .body([rank](Val x) { return atLeast(x, rank); });
}

static Val swapAxes(Val x, Axis a, Axis b) { return a == b ? x : transpose(x, a, b); }

static Val permuteAxes(Val x, const Axes &order) {
  if (order.size() != x.rank())
    fail(x, "{0} has {1} axes, but the order lists {2}", x, x.rank(), order.size());
  return permute(x, order);
}

static Val moveAxes(Val x, const Axes &sources, const Axes &destinations) {
  if (sources.size() != destinations.size())
    fail(x, "there are {0} source axes, but {1} destinations", sources.size(), destinations.size());
  if (x.rank() == 0)
    return x;
  Ints order(x.rank(), -1);
  for (auto [source, destination] : llvm::zip(sources, destinations))
    order[destination] = source;
  for (int64_t axis : range(x.rank()))
    if (!llvm::is_contained(sources, axis))
      *llvm::find(order, -1) = axis;
  return permute(x, order);
}

static Val transposeMatrix(Val x) {
  if (x.rank() > 2)
    fail(x, "{0} has {1} axes, but may have at most 2", x, x.rank());
  return x.rank() == 2 ? transpose(x, 0, 1) : x;
}

static Val transposeMatrices(Val x) {
  if (x.rank() == 0)
    return x;
  requireRankAtLeast(x, 2);
  return transpose(x, -2, -1);
}

static Val reverseAxes(Val x) { return permute(x, llvm::to_vector(llvm::reverse(range(x.rank())))); }

static void defineTranspositions(OpSet &ops) {
  ops.composite("aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)")
      .doc("Puts the axes in the order `dims`.")
      .body(permuteAxes);
  ops.composite("aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)")
      .overload("aten::swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)")
      .overload("aten::swapdims(Tensor(a) self, int dim0, int dim1) -> Tensor(a)")
      .doc("Swaps two axes.")
      .body(swapAxes)
      .inPlace();
  ops.composite("aten::t(Tensor(a) self) -> Tensor(a)")
      .doc("The transpose of a matrix.")
      .body(transposeMatrix)
      .inPlace();
  ops.composite("aten::matrix_H(Tensor(a) self) -> Tensor(a)").doc("The transpose of a matrix.").body(transposeMatrix);
  ops.composite("aten::mT(Tensor(a) self) -> Tensor(a)")
      .overload("aten::mH(Tensor(a) self) -> Tensor(a)")
      .overload("aten::adjoint(Tensor(a) self) -> Tensor(a)")
      .doc("Swaps the last two axes.")
      .body(transposeMatrices);
  ops.composite("aten::numpy_T(Tensor(a) self) -> Tensor(a)").doc("Reverses the order of the axes.").body(reverseAxes);
  for (StringRef name : {"movedim", "moveaxis"}) {
    StringRef doc = "Moves axes to new places; the others keep their order.";
    ops.composite(gradus::format("aten::{0}.int(Tensor(a) self, int source, int destination) -> Tensor(a)", name))
        .doc(doc)
        .body(+[](Val x, Axis from, Axis to) { return from == to ? x : moveAxis(x, from, to); });
    ops.composite(
           gradus::format("aten::{0}.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)", name))
        .doc(doc)
        .body(moveAxes);
  }
}

static Val expandTo(Val x, Dims sizes) {
  int64_t added = static_cast<int64_t>(sizes.size()) - x.rank();
  if (added < 0)
    fail(x, "{0} has {1} axes, but there are only {2} sizes", x, x.rank(), sizes.size());
  for (int64_t axis : range(x.rank()))
    if (sizes[added + axis] == -1)
      sizes[added + axis] = x.size(axis);
  return broadcastTo(x, nonNegative(x.builder(), sizes));
}

static Vals broadcastAll(Vals tensors) {
  Dims sizes = broadcastSizes(tensors);
  for (Val &x : tensors)
    x = broadcastTo(x, sizes);
  return tensors;
}

static Vals grid(Builder &builder, Vals vectors, StringRef indexing) {
  if (indexing != "ij" && indexing != "xy")
    fail(builder, "`indexing` must be \"ij\" or \"xy\", not \"{0}\"", indexing);
  if (vectors.empty())
    fail(builder, "needs at least one tensor");
  int64_t rank = vectors.size();
  for (auto [index, vector] : llvm::enumerate(vectors)) {
    if (vector.rank() > 1 || vector.dtype() != vectors.front().dtype())
      fail(builder, "needs vectors of one element type, which {0} is not", vector);
    vector = alongAxis(vector, indexing == "xy" && rank > 1 && index < 2 ? 1 - index : index, rank);
  }
  return broadcastAll(vectors);
}

static void defineExpansions(OpSet &ops) {
  ops.composite("aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)")
      .overload("aten::broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)")
      .doc("Repeats axes of size 1, and adds leading ones; -1 keeps a size.")
      .body(expandTo);
  ops.composite("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)")
      .doc("`expand` to the sizes of `other`.")
      .body(+[](Val x, Val other) { return expandTo(x, other.sizes()); });
  ops.composite("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]")
      .doc("Expands all tensors to their common sizes.")
      .body(broadcastAll);
  ops.composite("aten::meshgrid(Tensor[] tensors) -> Tensor[]")
      .doc("Expands each vector along the axes of the others.")
      .body(+[](Builder &builder, const Vals &vectors) { return grid(builder, vectors, "ij"); });
  ops.composite("aten::meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]")
      .doc("Expands each vector along the axes of the others; `xy` swaps the first two.")
      .body(grid);
}

void defineViews(OpSet &ops) {
  defineReshapes(ops);
  defineTranspositions(ops);
  defineExpansions(ops);
  OpSet::Entry &identity = ops.composite("aten::alias(Tensor(a) self) -> Tensor(a)");
  for (StringRef name : {"real", "conj", "resolve_conj", "resolve_neg", "positive", "lift_fresh"})
    identity.overload(gradus::format("aten::{0}(Tensor(a) self) -> Tensor(a)", name));
  identity.doc("The tensor itself.").body(+[](Val x) { return x; });
  ops.composite("aten::detach(Tensor(a) self) -> Tensor(a)")
      .doc("The same elements, through which no gradient passes.")
      .body(+[](Val x) { return detach(x); });
}

} // namespace gradus
