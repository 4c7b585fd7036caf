#include "ir/ops/SizeChecks.h"
#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

// Whole slices, chosen by a vector of indices.

static Val indexVector(Val index, Val x, int64_t axis, bool wrap = false) {
  if (index.rank() > 1)
    fail(index, "the index {0} must be a vector, but has {1} axes", index, index.rank());
  return checkedIndices(withAxis(index), withAxis(x).size(axis), wrap);
}

static Val selectSlices(Val x, Axis axis, Val index) {
  Val indices = indexVector(index, x, axis);
  if (x.rank() == 0 && indices.size(0) != 1)
    fail(x, "{0} is 0-d, so {1} must hold exactly one index", x, index);
  return withoutAddedAxis(take(withAxis(x), indices, axis), x);
}

static Val writeSlices(Val original, int64_t axis, Val indices, Val givenSource, Combine combine) {
  Val x = withAxis(original);
  Val source = withAxis(sourceFor(x, givenSource));
  Dims wanted = sizesWith(x, axis, indices.size(0));
  if (source.rank() != x.rank() ||
      llvm::any_of(range(x.rank()), [&](int64_t i) { return mismatched(source.size(i), wanted[i]); }))
    fail(x, "the source {0} has sizes {1}, but needs {2}", givenSource, toString(source.sizes()), toString(wanted));
  return withoutAddedAxis(scatterRounded(x, alongAxis(indices, axis, x.rank()), source, axis, combine), original);
}

static Val addSlices(Val x, Axis axis, Val index, Val source, Val alpha) {
  if (x.rank() == 0)
    requireSameSizes(source, x);
  if (alpha.splat() != Scalar(1))
    source = source.builder().call("aten::mul",
                                   {source, isFloating(source.dtype()) ? alpha : fillValue(alpha, source.dtype())});
  return writeSlices(x, axis, indexVector(index, x, axis), source, Combine::Add);
}

static Val copySlices(Val x, Axis axis, Val index, Val source) {
  return writeSlices(x, axis, indexVector(index, x, axis), source, Combine::Set);
}

/// By a mask, so that a repeated index gives the value its gradient only once.
static Val fillSlices(Val original, Axis axis, Val index, Val value) {
  Val x = withAxis(original);
  Val indices = indexVector(index, x, axis, true);
  Val marks = full(x.builder(), {indices.size(0)}, true, DType::Bool);
  Val chosen = scatter(full(x.builder(), {x.size(axis)}, false, DType::Bool), indices, marks, 0, Combine::Set);
  chosen = alongAxis(chosen, axis, x.rank());
  return withoutAddedAxis(where(chosen, fillValue(value, x.dtype()), x), original);
}

static void defineSliceMoves(OpSet &ops) {
  ops.composite("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor")
      .doc("The slices at `index` along `dim`.")
      .body(selectSlices)
      .out();
  ops.composite("aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor")
      .doc("Adds `alpha` times the slices of `source` to those at `index` along `dim`.")
      .body(addSlices)
      .inPlace()
      .out();
  ops.composite("aten::index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor")
      .doc("Replaces the slices at `index` along `dim` with those of `source`.")
      .autocast(Autocast::Widest)
      .body(copySlices)
      .inPlace()
      .out();
  ops.composite("aten::index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor")
      .overload("aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor")
      .doc("Sets the slices at `index` along `dim` to `value`.")
      .body(fillSlices)
      .inPlace();
}

// Single elements, chosen by a tensor of indices.

/// The corner of `x` that `index` covers, along all axes but `spared`.
static Val cornerUnder(Val index, Val x, std::optional<int64_t> spared) {
  Val corner = withAxis(x);
  Val cover = withAxis(index);
  if (cover.rank() != corner.rank())
    fail(x, "the index {0} has {1} axes, but {2} has {3}", index, index.rank(), x, x.rank());
  for (int64_t axis : range(corner.rank())) {
    Dim size = cover.size(axis);
    if (axis == spared || size == corner.size(axis))
      continue;
    if (size.isStatic() && corner.size(axis).isStatic() && size.constant() > corner.extent(axis))
      fail(x, "the index {0} has size {1} along axis {2}, but {3} has only {4}", index, size, axis, x,
           corner.size(axis));
    corner = slice(corner, axis, 0, size);
  }
  return corner;
}

/// The inverse of `cornerUnder`: `x`, with another corner.
static Val withCorner(Val x, Val corner, int64_t axis = 0) {
  if (axis == x.rank())
    return corner;
  Dim size = x.size(axis);
  Dim covered = corner.size(axis);
  if (covered == size)
    return withCorner(x, corner, axis + 1);
  Val joined =
      concat({withCorner(slice(x, axis, 0, covered), corner, axis + 1), slice(x, axis, covered, size - covered)}, axis);
  return reshape(joined, x.sizes());
}

static bool isEmpty(Val x) { return llvm::is_contained(x.type().sizes(), 0); }

static Val gatherElements(Val x, Axis axis, Val index) {
  if (isEmpty(index))
    return full(x.builder(), index.sizes(), 0, x.dtype());
  Val corner = cornerUnder(index, x, axis);
  return withoutAddedAxis(gather(corner, checkedIndices(withAxis(index), corner.size(axis)), axis), index);
}

static Val gatherFlat(Val x, Val index) {
  Val indices = checkedIndices(flatten(index), x.numel(), true);
  Val taken = take(flatten(x), indices, 0);
  return reshape(taken, index.sizes());
}

static Val gatherBroadcast(Val x, Val index, std::optional<Axis> axis) {
  if (!axis)
    return flatten(gatherFlat(x, index));
  if (x.rank() != index.rank() || x.rank() == 0)
    fail(x, "{0} and the index {1} need the same number of axes, and at least one", x, index);
  Val row = full(x.builder(), sizesWith(x, *axis, 1), 0, x.dtype());
  Dims sizes = broadcastSizes({row, index});
  Val indices = broadcastTo(checkedIndices(index, x.size(*axis), true), sizes);
  sizes[*axis] = x.size(*axis);
  return gather(broadcastTo(x, sizes), indices, *axis);
}

/// Checks the arguments of a scatter, and has `write(x, index, source)` do it with tensors that differ only along
/// `axis`.
static Val scatterWith(Val x, int64_t axis, Val index, Val source, function_ref<Val(Val, Val, Val)> write) {
  if (isEmpty(index))
    return x;
  Val corner = cornerUnder(index, x, axis);
  Val updates = cornerUnder(index, sourceFor(x, source), std::nullopt);
  Val written = write(corner, checkedIndices(withAxis(index), corner.size(axis)), updates);
  return withoutAddedAxis(withCorner(withAxis(x), written), x);
}

template <Combine How> static Val scatterElements(Val x, Axis axis, Val index, Val source) {
  return scatterWith(x, axis, index, source, [&](Val corner, Val indices, Val updates) {
    return scatterRounded(corner, indices, updates, axis, How);
  });
}

static Val valuesFor(Val x, Val index, Val value) {
  Val element = fillValue(value, x.dtype());
  return broadcastTo(element, index.sizes());
}

/// `x`, with the identity of `combine` wherever `index` points.
static Val cleared(Val x, Val index, int64_t axis, Combine combine) {
  return scatter(x, index, full(x.builder(), index.sizes(), identityOf(combine, x.dtype()), x.dtype()), axis,
                 Combine::Set);
}

static Val scatterCombined(Val x, Val index, Val updates, int64_t axis, Combine combine, bool includesSelf) {
  return scatter(includesSelf ? x : cleared(x, index, axis, combine), index, updates, axis, combine);
}

static Val scatterMean(Val x, Val index, Val updates, int64_t axis, bool includesSelf) {
  Val total = scatterCombined(x, index, updates, axis, Combine::Add, includesSelf);
  Val ones = fullLike(updates, 1);
  Val count = scatterCombined(fullLike(x, 1), index, ones, axis, Combine::Add, includesSelf);
  return isFloating(x.dtype()) ? total / count : floorDivide(total, count);
}

static Val scatterReduced(Val x, Axis axis, Val index, Val source, StringRef how, bool includesSelf) {
  if (!llvm::is_contained<StringRef>({"sum", "prod", "mean", "amax", "amin", "max", "min"}, how))
    fail(x, "the reduction must be \"sum\", \"prod\", \"mean\", \"amax\" or \"amin\", not \"{0}\"", how);
  return scatterWith(x, axis, index, source, [&](Val corner, Val indices, Val updates) {
    corner = widen(corner);
    updates = widen(updates);
    Val result;
    if (how == "sum")
      result = scatterCombined(corner, indices, updates, axis, Combine::Add, includesSelf);
    else if (how == "mean")
      result = scatterMean(convertInto(Domain::Numeric, corner), indices, updates, axis, includesSelf);
    else if (how == "prod")
      result = x.builder().call(
          "gradus::scatter_product",
          {includesSelf ? corner : cleared(corner, indices, axis, Combine::Mul), indices, updates, axis.index});
    else
      result = x.builder().call("gradus::scatter_extreme",
                                {corner, indices, updates, axis.index, how.ends_with("max"), includesSelf});
    return convert(result, x.dtype());
  });
}

static Val scatterInOldMode(Val x, Axis axis, Val index, Val source, StringRef how) {
  if (how != "add" && how != "multiply")
    fail(x, "the reduction must be \"add\" or \"multiply\", not \"{0}\"", how);
  return scatterReduced(x, axis, index, source, how == "add" ? "sum" : "prod", true);
}

/// Each factor gets the product of the others, which dividing gives unless that factor is zero.
static Vals productGradients(const Vals &gs, const Vals &results, Val x, Val index, Val updates, int64_t axis) {
  Val g = gs.front();
  Val forSelf = g * scatter(fullLike(x, 1), index, updates, axis, Combine::Mul);
  Val isZero = updates == 0;
  Val marks = convert(isZero, x.dtype());
  Val zeros = gather(scatter(fullLike(x, 0), index, marks, axis, Combine::Add), index, axis);
  Val divisors = where(isZero, 1, updates);
  Val atOnlyZero = gather(g * scatter(x, index, divisors, axis, Combine::Mul), index, axis);
  Val elsewhere = gather(g * results.front(), index, axis) / divisors;
  return {forSelf, Val(), where(isZero & (zeros == 1), atOnlyZero, elsewhere)};
}

/// The elements that equal a result share its gradient. As in PyTorch, an element of `x` that was left out still
/// counts.
static Vals extremeGradients(const Vals &gs, const Vals &results, Val x, Val index, Val updates, int64_t axis, Ignored,
                             bool includesSelf) {
  Val selfWins = convert(x == results.front(), x.dtype());
  Val updateWins = convert(updates == gather(results.front(), index, axis), x.dtype());
  Val share = gs.front() / scatter(selfWins, index, updateWins, axis, Combine::Add);
  Val forSelf = selfWins * share;
  return {includesSelf ? forSelf : cleared(forSelf, index, axis, Combine::Add), Val(),
          updateWins * gather(share, index, axis)};
}

static void defineScatterFunctions(OpSet &ops) {
  ops.function("gradus::scatter_product(Tensor x, Tensor index, Tensor updates, *, int axis) -> Tensor")
      .doc("Multiplies `updates` into `x`, with gradients that are right at zeros.")
      .body(+[](Val x, Val index, Val updates, int64_t axis) { return scatter(x, index, updates, axis, Combine::Mul); })
      .grads(productGradients);
  ops.function("gradus::scatter_extreme(Tensor x, Tensor index, Tensor updates, *, int axis, bool greatest, bool "
               "include_self) -> Tensor")
      .doc("Keeps the greatest or the least of `updates` at each index. Ties share the gradient.")
      .body(+[](Val x, Val index, Val updates, int64_t axis, bool greatest, bool includesSelf) {
        return scatterCombined(x, index, updates, axis, greatest ? Combine::Max : Combine::Min, includesSelf);
      })
      .grads(extremeGradients);
}

static void defineScatterOperators(OpSet &ops) {
  auto define = [&](StringRef name, StringRef rest, StringRef doc) -> OpSet::Entry & {
    return ops.composite(gradus::format("aten::{0}(Tensor self, int dim, Tensor index, {1}) -> Tensor", name, rest))
        .doc(doc)
        .inPlace()
        .out();
  };
  define("scatter.src", "Tensor src",
         "Stores each element of `src` at its `index` along `dim`; the last of repeats wins.")
      .body(scatterElements<Combine::Set>);
  define("scatter.value", "Scalar value", "Stores `value` at each `index` along `dim`.")
      .body(+[](Val x, Axis axis, Val index, Val value) {
        return scatterElements<Combine::Set>(x, axis, index, valuesFor(x, index, value));
      });
  define("scatter.reduce", "Tensor src, *, str reduce", "Adds or multiplies each element of `src` in at its `index`.")
      .body(scatterInOldMode);
  define("scatter.value_reduce", "Scalar value, *, str reduce", "Adds or multiplies `value` in at each `index`.")
      .body(+[](Val x, Axis axis, Val index, Val value, StringRef how) {
        return scatterInOldMode(x, axis, index, valuesFor(x, index, value), how);
      });
  define("scatter_add", "Tensor src", "Adds each element of `src` at its `index` along `dim`.")
      .autocast(Autocast::Widest)
      .body(scatterElements<Combine::Add>);
  define("scatter_reduce.two", "Tensor src, str reduce, *, bool include_self=True",
         "Combines the elements of `src` at their `index` along `dim`, by `sum`, `prod`, `mean`, `amax` or `amin`.")
      .body(scatterReduced);
}

void defineScatters(OpSet &ops) {
  defineSliceMoves(ops);
  ops.composite("aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor")
      .doc("For each element of `index`, the element of `self` at that position along `dim`.")
      .body(gatherElements)
      .out();
  ops.composite("aten::take(Tensor self, Tensor index) -> Tensor")
      .doc("The elements at `index` of the flattened tensor.")
      .body(gatherFlat)
      .out();
  ops.composite("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor")
      .doc("As `gather`, with the other axes broadcast.")
      .body(gatherBroadcast)
      .out();
  defineScatterFunctions(ops);
  defineScatterOperators(ops);
}

} // namespace gradus
