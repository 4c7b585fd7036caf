#include "passes/ranks/Shares.h"

#include "passes/ranks/ShareBatch.h"

namespace gradus {

/// The sizes of `x` as three axes, with its `rows` in the middle.
static Dims aroundRows(Val x, Split split, int64_t rows) {
  Dims sizes = x.sizes();
  Dim before = product(Dims(sizes.begin(), sizes.begin() + split.axis));
  Dim after = product(Dims(sizes.begin() + split.axis + 1, sizes.end()));
  return {before * (x.extent(split.axis) / (rows * split.inner)), rows, after * split.inner};
}

static Dims resized(Val x, int64_t axis, int64_t size) {
  Dims sizes = x.sizes();
  sizes[axis] = size;
  return sizes;
}

Shares::Shares(Val rank, int64_t ranks, int64_t rows)
    : rank(rank), ranks(ranks), rows(rows), ownRows(rowsOfRank(rows, ranks)) {
  Val first = rank * ownRows;
  places = iota(rank.builder(), ownRows) + first;
  if (ownRows * ranks > rows) {
    isCounted = places < rows;
    places = min(places, rows - 1);
  }
}

Type Shares::typeOf(const Type &whole, Split split) const {
  Ints sizes(whole.sizes());
  sizes[split.axis] = scaled(sizes[split.axis]);
  return Type::tensor(whole.dtype(), sizes);
}

Val Shares::cut(Val whole, Split split) const {
  Val own = take(reshape(whole, aroundRows(whole, split, rows)), places, 1);
  return reshape(own, resized(whole, split.axis, scaled(whole.extent(split.axis))));
}

Val Shares::indices(int64_t size, Split split) const {
  Builder &builder = rank.builder();
  int64_t period = rows * split.inner;
  if (size == period && !isCounted) {
    Val first = rank * scaled(size);
    return iota(builder, scaled(size)) + first;
  }
  Val periods = reshape(iota(builder, size / period) * period, {size / period, 1, 1});
  Val starts = periods + unsqueeze(places * split.inner, 1);
  return reshape(starts + iota(builder, split.inner), {scaled(size)});
}

Val Shares::stack(Val own) const { return own.builder().call("gradus::all_gather", {unsqueeze(own, 0), ranks}); }

Val Shares::gather(Val share, Split split) const {
  Dims three = aroundRows(share, split, ownRows);
  Val all = transpose(stack(reshape(share, three)), 0, 1);
  three[1] = ownRows * ranks;
  all = slice(reshape(all, three), 1, 0, rows);
  return reshape(all, resized(share, split.axis, share.extent(split.axis) / ownRows * rows));
}

Val Shares::withoutRepeats(Val share, Split split, Scalar fill) const {
  if (!isCounted)
    return share;
  int64_t size = share.extent(split.axis);
  Val mask = broadcastTo(unsqueeze(isCounted, 1), {size / (ownRows * split.inner), ownRows, split.inner});
  Dims along(share.rank(), 1);
  along[split.axis] = size;
  return where(reshape(mask, along), share, share.builder().constant(fill, share.dtype()));
}

Val Shares::combine(Val term, Combine how) const {
  // MPI's and NCCL's extremes do not say what becomes of a NaN.
  if (how != Combine::Add || term.dtype() == DType::Bool)
    return squeeze(reduce(stack(term), {0}, how), {0});
  Val wide = isFloating(term.dtype()) ? widen(term) : convert(term, DType::Long);
  return term.builder().call("gradus::all_reduce", {wide, ranks});
}

} // namespace gradus
