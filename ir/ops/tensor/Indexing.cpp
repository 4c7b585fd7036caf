#include "ir/ops/SizeChecks.h"
#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

static bool isMask(Val index) { return index.dtype() == DType::Bool || index.dtype() == DType::Byte; }

static void requireMaskFits(Val mask, Val x, int64_t firstAxis) {
  for (int64_t axis : range(mask.rank()))
    if (firstAxis + axis >= x.rank() || mismatched(mask.size(axis), x.size(firstAxis + axis)))
      fail(x, "the mask {0} has sizes {1}, which are not those of {2} from axis {3}: {4}", mask, toString(mask.sizes()),
           x, firstAxis, toString(x.sizes()));
}

namespace {

/// NumPy's advanced indexing, brought down to one vector of positions along one axis: the indexed axes are merged, in
/// place if they are neighbours and else at the front.
class AdvancedIndex {
public:
  /// `indices` has a null for each axis that is taken whole.
  AdvancedIndex(Val x, const Vals &indices) : sizes(x.sizes()) {
    Ints indexed;
    Vals terms;
    Dims spans;
    int64_t next = 0;
    for (Val index : indices) {
      int64_t covered = index && isMask(index) ? index.rank() : 1;
      if (next + covered > x.rank())
        fail(x, "there are too many indices for {0}, which has {1} axes", x, x.rank());
      if (index) {
        axis = terms.empty() ? next : axis;
        spans.push_back(product(Dims(sizes.begin() + next, sizes.begin() + next + covered)));
        terms.push_back(positionsAlong(x, next, index));
        for (int64_t offset : range(covered))
          indexed.push_back(next + offset);
      }
      next += covered;
    }
    if (terms.empty())
      fail(x, "needs at least one index tensor");
    if (!indexed.empty() && (indexed.front() != axis || indexed.back() - axis + 1 != indexed.size()))
      axis = 0;

    indexSizes = broadcastSizes(terms);
    positions = terms.front();
    for (size_t term = 1; term < terms.size(); ++term)
      positions = positions * spans[term] + terms[term];
    positions = flatten(positions);

    order = range(x.rank());
    llvm::erase_if(order, [&](int64_t other) { return llvm::is_contained(indexed, other); });
    for (int64_t other : order)
      otherSizes.push_back(sizes[other]);
    order.insert(order.begin() + axis, indexed.begin(), indexed.end());
    merged = reshape(permute(x, order), sizesAround({product(spans)}));
  }

  Val read() const {
    Val taken = take(merged, positions, axis);
    return reshape(taken, sizesAround(indexSizes));
  }

  /// The whole tensor, with `values` stored or added.
  Val write(Val values, Combine combine) const {
    Dims wanted = sizesAround(indexSizes);
    while (values.rank() > wanted.size() && values.size(0) == 1)
      values = squeeze(values, {0});
    Val updates = broadcastTo(values, wanted);
    updates = reshape(updates, sizesAround({positions.size(0)}));
    Val written = scatterRounded(merged, alongAxis(positions, axis, merged.rank()), updates, axis, combine);
    Dims permuted;
    for (int64_t source : order)
      permuted.push_back(sizes[source]);
    return permute(reshape(written, permuted), inverseOrder(order));
  }

private:
  static Val positionsAlong(Val x, int64_t axis, Val index) {
    if (!isMask(index))
      return checkedIndices(index, x.size(axis), true);
    requireMaskFits(index, x, axis);
    return positionsOfTrue(asMask(index));
  }

  /// The sizes of the axes that are not indexed, with `middle` in the place of those that are.
  Dims sizesAround(const Dims &middle) const {
    Dims result = otherSizes;
    result.insert(result.begin() + axis, middle.begin(), middle.end());
    return result;
  }

  Dims sizes;
  Dims otherSizes;
  Dims indexSizes;
  Ints order;
  int64_t axis = 0;
  Val merged;
  Val positions;
};

} // namespace

/// The only index, laid along its axes of `x`, if it is a mask; else null.
static Val soleMask(Val x, const Vals &indices) {
  auto isGiven = [](Val index) { return static_cast<bool>(index); };
  auto found = llvm::find_if(indices, isGiven);
  if (llvm::count_if(indices, isGiven) != 1 || !isMask(*found) || indices.size() - 1 + found->rank() > x.rank())
    return {};
  int64_t firstAxis = found - indices.begin();
  requireMaskFits(*found, x, firstAxis);
  Dims sizes = found->sizes();
  sizes.resize(x.rank() - firstAxis, 1);
  return reshape(asMask(*found), sizes);
}

static Val putAt(Val x, const Vals &indices, Val values, bool accumulates) {
  values = values.rank() == 0 ? fillValue(values, x.dtype()) : sourceFor(x, values);
  // One value under a mask needs no size that the data decide.
  if (Val mask = values.numel() == 1 ? soleMask(x, indices) : Val()) {
    Val value = reshape(values, {});
    return where(mask, accumulates ? x + value : value, x);
  }
  return AdvancedIndex(x, indices).write(values, accumulates ? Combine::Add : Combine::Set);
}

static Vals nonZeroCoordinates(Val x) {
  Val positions = positionsOfTrue(convert(x, DType::Bool));
  return coordinatesOf(positions, withAxis(x).sizes());
}

static Val nonZeroRows(Val x) {
  Val rows = stack(nonZeroCoordinates(x), 1);
  return x.rank() == 0 ? slice(rows, 1, 0, 0) : rows;
}

/// `x` and a `Bool` mask, broadcast together.
static std::pair<Val, Val> withMask(Val x, Val mask) {
  mask = asMask(mask);
  Dims sizes = broadcastSizes({x, mask});
  return {broadcastTo(x, sizes), broadcastTo(mask, sizes)};
}

static Val selectMasked(Val original, Val givenMask) {
  auto [x, mask] = withMask(original, givenMask);
  Val positions = positionsOfTrue(mask);
  return take(flatten(x), positions, 0);
}

static Val scatterMasked(Val original, Val givenMask, Val givenSource) {
  auto [x, mask] = withMask(original, givenMask);
  Val source = flatten(sourceFor(x, givenSource));
  Val ones = convert(flatten(mask), DType::Long);
  Val count = reduceAll(ones, Combine::Add);
  ensure(count, count <= source.size(0), "the mask selects {} elements, which is more than the source has");
  // A spare element serves the unselected places after the last selected one.
  Val positions = scan(ones, 0, Combine::Add) - ones;
  Val spread = take(embed(source, 0, 0, source.size(0) + 1), positions, 0);
  return where(mask, reshape(spread, x.sizes()), x);
}

static Val oneHot(Val labels, Dim classes) {
  if (labels.dtype() != DType::Long)
    fail(labels, "the classes {0} must be Long, not {1}", labels, labels.dtype());
  if (classes == -1) {
    Reduction(labels).requireElements();
    classes = Dim(max(reduceAll(labels, Combine::Max) + 1, 0));
  }
  nonNegative(labels.builder(), Dims{classes});
  Val column = unsqueeze(checkIndex(labels, classes, "class"), labels.rank());
  return convert(column == iota(labels.builder(), classes), DType::Long);
}

static Val countBins(Val bins, std::optional<Val> weights, const Dim &leastSize) {
  Builder &builder = bins.builder();
  if (bins.rank() != 1 || !isInteger(bins.dtype()))
    fail(bins, "{0} must be a vector of integers", bins);
  bins = convert(bins, DType::Long);
  bins = ensure(bins, bins >= 0, "a bin must not be negative, but is {}");
  Val terms = fullLike(bins, 1);
  if (weights) {
    requireSameSizes(*weights, bins);
    terms = convert(*weights, weights->dtype() == DType::Float ? DType::Float : DType::Double);
  }
  Dim least = nonNegative(builder, leastSize, "`minlength`");
  Dim size(max(reduceAll(bins, Combine::Max) + 1, least));
  return scatter(full(builder, {size}, 0, terms.dtype()), bins, terms, 0, Combine::Add);
}

static void defineMasks(OpSet &ops) {
  ops.composite("aten::nonzero(Tensor self) -> Tensor")
      .overload("aten::argwhere(Tensor self) -> Tensor")
      .doc("A row of indices for each element that is not zero.")
      .differentiability(Differentiability::NotNeeded)
      .body(nonZeroRows)
      .out();
  ops.composite("aten::nonzero_numpy(Tensor self) -> Tensor[]")
      .overload("aten::where(Tensor condition) -> Tensor[]")
      .doc("For each axis, the indices of the elements that are not zero.")
      .differentiability(Differentiability::NotNeeded)
      .body(nonZeroCoordinates);
  ops.composite("aten::masked_select(Tensor self, Tensor mask) -> Tensor")
      .doc("The elements where `mask` holds, as a vector.")
      .body(selectMasked)
      .out();
  ops.composite("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor")
      .doc("`self`, with the elements of `source` in turn where `mask` holds.")
      .body(scatterMasked)
      .inPlace();
}

void defineIndexing(OpSet &ops) {
  ops.composite("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor")
      .doc("`self[indices]`, by tensors of indices and masks; None takes a whole axis.")
      .body(+[](Val x, const Vals &indices) { return AdvancedIndex(x, indices).read(); })
      .out();
  ops.composite("aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor")
      .overload("aten::_index_put_impl(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False, bool "
                "unsafe=False) -> Tensor")
      .doc("`self` after `self[indices] = values`, or after `+=` with repeats adding up.")
      .autocast(Autocast::Widest)
      .body(putAt)
      .inPlace();
  defineMasks(ops);
  ops.composite("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor")
      .doc("A new last axis, with 1 at each class and 0 elsewhere.")
      .differentiability(Differentiability::NotNeeded)
      .body(oneHot);
  ops.composite("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor")
      .doc("How often each integer occurs, or the sum of its weights.")
      .body(countBins);
}

} // namespace gradus
