#include "ir/ops/SizeChecks.h"
#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

/// The elements of `x` at `positions` along `axis`, and those positions. Both have the rank of `withAxis(x)`.
static Vals elementsAt(Val x, Val positions, int64_t axis) {
  return {withoutAddedAxis(gather(withAxis(x), positions, axis), x), withoutAddedAxis(positions, x)};
}

static Vals sortAlong(Val x, Axis axis, bool descending) {
  return elementsAt(x, argsort(withAxis(x), axis, descending), axis);
}

static Val orderAlong(Val x, Axis axis, bool descending) {
  return withoutAddedAxis(argsort(withAxis(x), axis, descending), x);
}

/// `k`, which must be from `least` to `size`.
static Dim checkedRank(Builder &builder, const Dim &k, int64_t least, const Dim &size) {
  Val value = k.toVal(builder);
  Val isEnough = value >= least;
  Val checked = ensure(value, isEnough & (value <= size),
                       gradus::format("k is {0}, but must be from {1} to {2}", "{}", least, size));
  return k.isStatic() ? k : Dim(checked);
}

static Vals topElements(Val original, const Dim &k, Axis axis, bool largest) {
  Val x = withAxis(original);
  Dim count = checkedRank(x.builder(), k, 0, x.size(axis));
  if (original.rank() == 0)
    count = 1;
  // The greatest element needs no sort. The least does, since NaN must lose there.
  if (count == 1 && largest)
    return elementsAt(original, positionOfExtreme(x, axis, Combine::Max), axis);
  return elementsAt(original, slice(argsort(x, axis, largest), axis, 0, count), axis);
}

static Vals finished(const Vals &results, const Reduction &reduction) {
  return {reduction.finish(results[0]), reduction.finish(results[1])};
}

static Vals kthElement(Val original, const Dim &k, Axis axis, bool keep) {
  Val x = withAxis(original);
  Dim position = checkedRank(x.builder(), k, 1, x.size(axis)) - 1;
  return finished(elementsAt(original, slice(argsort(x, axis), axis, position, 1), axis), {original, axis, keep});
}

/// The position of the lower median, or of the first NaN.
static Val medianPosition(Val x, int64_t axis) {
  Dim middle = (x.size(axis) - 1) / 2;
  Val position = slice(argsort(x, axis), axis, middle, 1);
  if (!isFloating(x.dtype()))
    return position;
  Val greatest = positionOfExtreme(x, axis, Combine::Max);
  return where(isNaN(gather(x, greatest, axis)), greatest, position);
}

static Vals medianAlong(Val x, Axis axis, bool keep) {
  Reduction reduction(x, axis, keep);
  reduction.requireElements();
  return finished(elementsAt(x, medianPosition(withAxis(x), axis), axis), reduction);
}

static Val medianOfAll(Val original) {
  Val x = flatten(original);
  if (x.size(0) == 0)
    return x.builder().constant(NotANumber, x.dtype());
  if (!x.size(0).isStatic() && isFloating(x.dtype()))
    x = embed(x, 0, 0, maximum(x.size(0), 1), 1, NotANumber);
  Val median = gather(x, medianPosition(x, 0), 0);
  if (!isFloating(x.dtype()))
    return reshape(median, {});
  // As a maximum of the elements that equal it, so that they share the gradient.
  Val isMedian = x == median;
  return reduceAll(where(isMedian | isNaN(x), x, -Infinity), Combine::Max);
}

static Val insertionPoints(Val sorted, Val values, bool asInt, bool right) {
  requireRankAtLeast(sorted, 1);
  DType common = resultType({sorted, values});
  sorted = convert(sorted, common);
  values = convert(values, common).asNumber(false);
  Val points;
  if (sorted.rank() == 1) {
    points = searchSorted(sorted, flatten(values), right);
    points = reshape(points, values.sizes());
  } else {
    if (values.rank() != sorted.rank() || llvm::any_of(range(sorted.rank() - 1), [&](int64_t axis) {
          return mismatched(sorted.size(axis), values.size(axis));
        }))
      fail(sorted, "{0} and {1} must have the same sizes before their last axis", sorted, values);
    points = searchSorted(sorted, values, right);
  }
  return asInt ? convert(points, DType::Int) : points;
}

static Val searchSequence(Val sorted, Val values, bool asInt, bool right, std::optional<StringRef> side,
                          std::optional<Val> sorter) {
  if (side && *side != "right" && (*side != "left" || right))
    fail(sorted, "`side` must be \"left\" or \"right\", and agree with `right`");
  if (sorter) {
    requireSameSizes(*sorter, sorted);
    sorted = sorted.builder().call("aten::gather", {sorted, -1, *sorter});
  }
  return insertionPoints(sorted, values, asInt, right || side == "right");
}

static void defineSearches(OpSet &ops) {
  StringRef options = "*, bool out_int32=False, bool right=False";
  StringRef more = "str? side=None, Tensor? sorter=None";
  ops.composite(gradus::format("aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, {0}, {1}) -> Tensor",
                               options, more))
      .overload(gradus::format("aten::searchsorted.Scalar(Tensor sorted_sequence, Scalar self, {0}, {1}) -> Tensor",
                               options, more))
      .doc("Where each element of `self` would be inserted along the last axis of `sorted_sequence`.")
      .differentiability(Differentiability::NotNeeded)
      .body(searchSequence)
      .out();
  ops.composite(gradus::format("aten::bucketize.Tensor(Tensor self, Tensor boundaries, {0}) -> Tensor", options))
      .overload(gradus::format("aten::bucketize.Scalar(Scalar self, Tensor boundaries, {0}) -> Tensor", options))
      .doc("The bucket of each element, among rising `boundaries`.")
      .differentiability(Differentiability::NotNeeded)
      .body(+[](Val x, Val boundaries, bool asInt, bool right) {
        if (boundaries.rank() != 1)
          fail(x, "the boundaries {0} must be a vector", boundaries);
        return insertionPoints(boundaries, x, asInt, right);
      })
      .out();
}

void defineSorting(OpSet &ops) {
  StringRef results = "(Tensor values, Tensor indices)";
  StringRef sortDoc = "The elements in order along `dim`, and where they were. Always stable; NaN is the greatest.";
  ops.composite(gradus::format("aten::sort(Tensor self, int dim=-1, bool descending=False) -> {0}", results))
      .doc(sortDoc)
      .body(sortAlong)
      .out();
  ops
      .composite(gradus::format(
          "aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> {0}", results))
      .doc(sortDoc)
      .body(+[](Val x, Ignored, Axis axis, bool descending) { return sortAlong(x, axis, descending); })
      .out();
  ops.composite("aten::msort(Tensor self) -> Tensor")
      .doc("The elements in order along the first axis.")
      .body(+[](Val x) { return sortAlong(x, {0}, false).front(); });
  ops.composite("aten::argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor")
      .doc("The positions that `sort` gives.")
      .differentiability(Differentiability::NotNeeded)
      .body(orderAlong);
  ops.composite("aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor")
      .doc("The positions that `sort` gives.")
      .differentiability(Differentiability::NotNeeded)
      .body(+[](Val x, Ignored, Axis axis, bool descending) { return orderAlong(x, axis, descending); })
      .out();
  ops
      .composite(gradus::format(
          "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> {0}", results))
      .doc("The `k` greatest or least elements along `dim`, and their positions. Always in order.")
      .body(topElements)
      .out();
  ops.composite(gradus::format("aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> {0}", results))
      .doc("The `k`th least element along `dim`, counted from 1, and its position.")
      .body(kthElement)
      .out();
  ops.composite("aten::median(Tensor self) -> Tensor").doc("The lower median of all elements.").body(medianOfAll);
  ops.composite(gradus::format("aten::median.dim(Tensor self, int dim, bool keepdim=False) -> {0}", results))
      .doc("The lower median along `dim`, and its position.")
      .body(medianAlong)
      .out();
  defineSearches(ops);
}

} // namespace gradus
