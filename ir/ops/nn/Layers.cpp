#include "ir/ops/nn/Layers.h"

#include "ir/ops/SizeChecks.h"

namespace gradus {

void requireFloating(Val x) {
  if (!isFloating(x.dtype()))
    fail(x, "{0} is {1}, but a floating type is needed", x, x.dtype());
}

void requireSameType(Val a, Val b) {
  if (a.dtype() != b.dtype())
    fail(a, "{0} is {1}, but {2} is {3}; they need one element type", a, a.dtype(), b, b.dtype());
}

void requireRank(Val x, int64_t lowest, int64_t highest) {
  if (x.rank() >= lowest && x.rank() <= highest)
    return;
  std::string wanted = lowest == highest    ? std::to_string(lowest)
                       : highest >= MaxRank ? gradus::format("at least {0}", lowest)
                                            : gradus::format("{0} to {1}", lowest, highest);
  fail(x, "{0} has rank {1}, but rank {2} is needed", x, x.rank(), wanted);
}

void requireSizes(Val x, const Dims &sizes) {
  if (!llvm::all_of_zip(x.sizes(), sizes, [](const Dim &a, const Dim &b) { return !mismatched(a, b); }))
    fail(x, "{0} has sizes {1}, but {2} are needed", x, toString(x.sizes()), toString(sizes));
}

void requireEqualAxes(Val a, int64_t axisOfA, Val b, int64_t axisOfB) {
  if (mismatched(a.size(axisOfA), b.size(axisOfB)))
    fail(a, "{0} has size {1} along axis {2}, but {3} has size {4} along axis {5}", a, a.size(axisOfA), a.axis(axisOfA),
         b, b.size(axisOfB), b.axis(axisOfB));
}

void requireUnrollable(Val x, int64_t steps) {
  constexpr int64_t MaxSteps = 1 << 14;
  if (steps == 0 || steps > MaxSteps)
    fail(x, "{0} has {1} steps, but must have from 1 to {2}", x, steps, MaxSteps);
}

int64_t divideAxis(Val x, int64_t axis, int64_t parts) {
  if (parts <= 0 || x.extent(axis) % parts != 0)
    fail(x, "{0} has size {1} along axis {2}, which does not divide into {3} equal parts", x, x.size(axis),
         x.axis(axis), parts);
  return x.extent(axis) / parts;
}

Val asIndices(Val x) {
  if (x.dtype() != DType::Int && x.dtype() != DType::Long)
    fail(x, "{0} is {1}, but Int or Long is needed", x, x.dtype());
  return convert(x, DType::Long);
}

Ints axesBetween(int64_t first, int64_t end) {
  Ints axes;
  for (int64_t axis = first; axis < end; ++axis)
    axes.push_back(axis);
  return axes;
}

Dims sizesOf(Val x, ArrayRef<int64_t> axes) {
  Dims sizes;
  for (int64_t axis : axes)
    sizes.push_back(x.size(axis));
  return sizes;
}

Val withRank(Val x, int64_t rank) {
  Dims sizes(rank - x.rank(), 1);
  sizes.append(x.sizes());
  return reshape(x, sizes);
}

static Val replaceAxes(Val x, int64_t first, int64_t end, const Dims &parts) {
  Dims sizes = sizesOf(x, range(first));
  sizes.append(parts);
  sizes.append(sizesOf(x, axesBetween(end, x.rank())));
  return reshape(x, sizes);
}

Val mergeAxes(Val x, int64_t first, int64_t end) {
  return replaceAxes(x, first, end, {product(sizesOf(x, axesBetween(first, end)))});
}

Val splitAxis(Val x, int64_t axis, const Dims &parts) { return replaceAxes(x, x.axis(axis), x.axis(axis) + 1, parts); }

Val repeatEach(Val x, int64_t axis, int64_t times) {
  axis = x.axis(axis);
  Val single = unsqueeze(x, axis + 1);
  return mergeAxes(broadcastTo(single, sizesWith(single, axis + 1, times)), axis, axis + 2);
}

Ints lastExtents(Val x, int64_t count) {
  Ints sizes;
  for (int64_t axis = -count; axis < 0; ++axis)
    sizes.push_back(x.extent(axis));
  return sizes;
}

Val elementAt(Val x, int64_t axis, int64_t index) { return squeeze(slice(x, axis, index, 1), {axis}); }

Val meanOver(Val x, ArrayRef<int64_t> axes) {
  Dim count = product(sizesOf(x, axes));
  return sum(x, axes) / count;
}

Val clampOpen(Val x, Operand lowest, Operand highest) {
  Val raised = where(x <= lowest, lowest, x);
  return where(raised >= highest, highest, raised);
}

Reduction reductionOf(const Builder &builder, int64_t code) {
  if (code < 0 || code > 2)
    fail(builder, "the reduction is {0}, but must be 0 (none), 1 (mean) or 2 (sum)", code);
  return static_cast<Reduction>(code);
}

Val reduceLoss(Val losses, int64_t reduction) {
  Reduction kind = reductionOf(losses.builder(), reduction);
  if (kind == Reduction::None)
    return losses;
  Val total = reduceAll(losses, Combine::Add);
  return kind == Reduction::Mean ? total / losses.numel() : total;
}

} // namespace gradus
