#include "ir/ops/tensor/Formulas.h"

#include "ir/ops/SizeChecks.h"
#include "llvm/ADT/bit.h"

namespace gradus::formulas {

std::string factoryOptions(StringRef defaultType) {
  return gradus::format("ScalarType? dtype={0}, Layout? layout=None, Device? device=None, bool? pin_memory=None",
                        defaultType);
}

Val ensure(Val x, Val ok, StringRef message) {
  std::optional<Tensor> known = ok.evaluate();
  if (known && llvm::all_of(range(known->numel()), [&](int64_t i) { return known->get(i).toBool(); }))
    return x;
  std::optional<Tensor> offender = known && known->numel() == 1 ? x.evaluate() : std::nullopt;
  if (!offender || offender->numel() != 1)
    return check(x, ok, message).asNumber(x.isNumber());
  auto [before, after] = message.split("{}");
  if (!message.contains("{}"))
    fail(x, "{0}", message);
  fail(x, "{0}{1}{2}", before, offender->get(0), after);
}

Dim nonNegative(Builder &builder, const Dim &size, StringRef what) {
  if (size.isStatic() && size.constant() >= 0)
    return size;
  Val value = size.toVal(builder);
  return Dim(ensure(value, value >= 0, what.str() + " must not be negative, but is {}"));
}

Dims nonNegative(Builder &builder, const Dims &sizes) {
  // A size that the data decide is checked where it is used, and stays recognisable as another tensor's size.
  for (const Dim &size : sizes)
    if (size.isStatic())
      nonNegative(builder, size, "a size");
  return sizes;
}

void requireSameSizes(Val a, Val b) {
  if (a.rank() != b.rank() ||
      llvm::any_of(range(a.rank()), [&](int64_t i) { return mismatched(a.size(i), b.size(i)); }))
    fail(a, "{0} has sizes {1}, but {2} has {3}", a, toString(a.sizes()), b, toString(b.sizes()));
}

void requireRankAtLeast(Val x, int64_t rank) {
  if (x.rank() < rank)
    fail(x, "{0} has {1} axes, but needs at least {2}", x, x.rank(), rank);
}

int64_t wrapAxis(Builder &builder, int64_t axis, int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  if (axis < -rank || axis >= rank)
    fail(builder, "axis {0} is out of range: expected {1} to {2}", axis, -rank, rank - 1);
  return axis < 0 ? axis + rank : axis;
}

Val trunc(Val x) { return isFloating(x.dtype()) ? where(x < 0, ceil(x), floor(x)) : x; }

Val sign(Val x) {
  if (x.dtype() == DType::Bool)
    return x;
  Val positive = convert(x > 0, x.dtype());
  return positive - convert(x < 0, x.dtype());
}

Val isInfinite(Val x) { return isFloating(x.dtype()) ? abs(x) == Infinity : fullLike(convert(x, DType::Bool), false); }

Val isNegative(Val x) {
  Val below = x < 0;
  return isFloating(x.dtype()) ? below | (1 / x < 0) : below;
}

Val floorDivide(Val a, Val b) {
  Val rest = a % b;
  Val restIsNegative = rest < 0;
  Val signsDiffer = restIsNegative != (b < 0);
  Val overshoot = convert(signsDiffer & (rest != 0), a.dtype());
  if (!isFloating(a.dtype()))
    return a / b - overshoot;
  // Flooring `a / b` would be wrong where that quotient rounds up to a whole number.
  Val whole = round((a - rest) / b - overshoot);
  return where(b == 0, a / b, whole);
}

Val asMask(Val mask) {
  if (mask.dtype() != DType::Bool && mask.dtype() != DType::Byte)
    fail(mask, "the mask {0} must be Bool, not {1}", mask, mask.dtype());
  return convert(mask, DType::Bool).asNumber(false);
}

Val fillValue(Val value, DType dtype) {
  if (value.rank() != 0)
    fail(value, "the value to fill with must be 0-d, but {0} has sizes {1}", value, toString(value.sizes()));
  return convert(value, dtype).asNumber(false);
}

Val callBroadcast(StringRef name, const Vals &operands) {
  Dims sizes = broadcastSizes(operands);
  Arg::List args;
  for (Val x : operands)
    args.emplace_back(broadcastTo(x, sizes));
  return operands.front().builder().call(name, args);
}

Val flatten(Val x) { return x.rank() == 1 ? x : reshape(x, {x.numel()}); }

Val withAxis(Val x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

Val withoutAddedAxis(Val result, Val original) { return original.rank() == 0 ? reshape(result, {}) : result; }

Dims sizesWith(Val x, int64_t axis, const Dim &size) {
  Dims sizes = x.sizes();
  sizes[x.axis(axis)] = size;
  return sizes;
}

Val alongAxis(Val vector, int64_t axis, int64_t rank) {
  Dims sizes(rank, Dim(1));
  sizes[axis] = vector.numel();
  return reshape(vector, sizes);
}

Val flip(Val x, int64_t axis) {
  Dim size = x.size(axis);
  return size == 0 || size == 1 ? x : slice(x, axis, size - 1, size, -1);
}

Val stack(const Vals &parts, int64_t axis) {
  Vals raised;
  for (Val part : parts)
    raised.push_back(unsqueeze(part, axis));
  return concat(raised, axis);
}

Reduction::Reduction(Val x, const std::optional<Axes> &chosen, bool keepAxes) : input(x), keep(keepAxes) {
  axes = x.rank() > 0 && chosen && !chosen->empty() ? static_cast<const Ints &>(*chosen) : range(x.rank());
  llvm::sort(axes);
}

Val Reduction::count() const {
  Dim count = 1;
  for (int64_t axis : axes)
    count = count * input.size(axis);
  return count.toVal(input.builder());
}

void Reduction::requireElements() const {
  for (int64_t axis : axes) {
    Dim size = input.size(axis);
    if (size == 0)
      fail(input, "cannot reduce over axis {0} of {1}, which is empty", axis, input);
    if (!size.isStatic())
      check(size.dynamic(), size.dynamic() > 0, "cannot reduce over an axis of size {}");
  }
}

Val forAccumulation(Val x, std::optional<DType> dtype) {
  return convert(x, dtype.value_or(isFloating(x.dtype()) ? x.dtype() : DType::Long));
}

Val positionOfExtreme(Val x, int64_t axis, Combine combine) {
  Val found = x == reduce(x, {axis}, combine);
  if (isFloating(x.dtype()))
    found = found | isNaN(x);
  // Narrow positions fill as many vector lanes as the elements do.
  Dim size = x.size(axis);
  DType narrow = size.isStatic() && size.constant() <= INT32_MAX ? DType::Int : DType::Long;
  Val positions = where(found, convert(indicesAlong(x, axis), narrow), Scalar::highest(narrow));
  return convert(reduce(positions, {axis}, Combine::Min), DType::Long);
}

Val searchSorted(Val sorted, Val values, bool right) {
  Dim size = sorted.size(-1);
  int64_t most = size.isStatic() ? size.constant() : MaxElements;
  Val count = full(values.builder(), values.sizes(), 0, DType::Long);
  for (int64_t step = llvm::bit_floor<uint64_t>(most); step > 0; step /= 2) {
    Val next = count + step;
    Val element = gather(sorted, next - 1, -1);
    Val isBefore = right ? ~(element > values) : ~(element >= values);
    count = where(isBefore & (next <= size), next, count);
  }
  return count;
}

Val checkedIndices(Val indices, const Dim &size, bool wrap) {
  if (indices.dtype() != DType::Long && indices.dtype() != DType::Int)
    fail(indices, "the indices {0} must be Long or Int, not {1}", indices, indices.dtype());
  // Checked before it is repeated, an index stays the same along a row, which can then move as a whole.
  if (indices.primitive() == Primitive::Expand && indices.type().isStatic() && indices.numel() != 0)
    return broadcastTo(checkedIndices(indices.input(0), size, wrap), indices.sizes());
  return checkIndex(indices.asNumber(false), size, "index", wrap).asNumber(false);
}

Val sourceFor(Val x, Val source) {
  if (source.dtype() != x.dtype() && !(isFloating(source.dtype()) && isFloating(x.dtype())))
    fail(x, "{0} is {1}, but the values {2} are {3}", x, x.dtype(), source, source.dtype());
  return convert(source, x.dtype()).asNumber(false);
}

Val scatterRounded(Val x, Val index, Val updates, int64_t axis, Combine combine) {
  if (combine == Combine::Set)
    return scatter(x, index, updates, axis, combine);
  Val wide = widen(x);
  return convert(scatter(wide, index, widen(updates), axis, combine), x.dtype());
}

Val positionsOfTrue(Val mask, const std::optional<Dim> &count) {
  Builder &builder = mask.builder();
  mask = flatten(mask);
  Dim size = mask.size(0);
  Val ones = convert(mask, DType::Long);
  // The false elements all land in one spare slot.
  Val slots = where(mask, scan(ones, 0, Combine::Add) - 1, size);
  Val positions = iota(builder, size);
  Val packed = scatter(full(builder, {size + 1}, 0, DType::Long), slots, positions, 0, Combine::Set);
  return slice(packed, 0, 0, count ? *count : Dim(reduceAll(ones, Combine::Add)));
}

Vals coordinatesOf(Val positions, const Dims &sizes) {
  Vals coordinates(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0;) {
    Dim size = maximum(sizes[axis], 1);
    coordinates[axis] = axis == 0 ? positions : positions % size;
    positions = positions / size;
  }
  return coordinates;
}

} // namespace gradus::formulas
