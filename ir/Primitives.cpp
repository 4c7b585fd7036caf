#include "ir/Primitives.h"

#include "ir/Operator.h"

#include "llvm/ADT/Sequence.h"

namespace gradus {
namespace {

Val apply(Primitive primitive, Val first, Arg::List rest = {}) {
  rest.insert(rest.begin(), first);
  return *first.builder().apply(operatorOf(primitive), rest).val();
}

Builder &builderOf(ArrayRef<Operand> operands) {
  return *llvm::find_if(operands, [](const Operand &operand) { return operand.builder(); })->builder();
}

/// The operands in their common type. Numbers among themselves keep 64 bits.
Vals promote(Builder &builder, ArrayRef<Operand> operands, bool &areNumbers) {
  Vals values;
  for (const Operand &operand : operands)
    values.push_back(operand.toVal(builder));
  areNumbers = llvm::all_of(values, [](Val value) { return value.isNumber(); });
  DType dtype = resultType(values);
  if (areNumbers && isFloating(dtype))
    dtype = DType::Double;
  for (Val &value : values)
    value = convert(value, dtype);
  return values;
}

Val applyBroadcast(Primitive primitive, const Vals &values) {
  Dims sizes = broadcastSizes(values);
  Arg::List args;
  for (Val value : values)
    args.push_back(broadcastTo(value, sizes));
  return *values[0].builder().apply(operatorOf(primitive), args).val();
}

Ints sortedAxes(Val x, ArrayRef<int64_t> axes) {
  Ints sorted;
  for (int64_t axis : axes)
    sorted.push_back(x.axis(axis));
  llvm::sort(sorted);
  return sorted;
}

} // namespace

DType resultType(ArrayRef<Val> values) {
  std::optional<DType> byStanding[3]; // With axes, 0-d, numbers.
  for (Val value : values) {
    std::optional<DType> &slot = byStanding[value.rank() ? 0 : value.isNumber() ? 2 : 1];
    DType dtype = &slot == &byStanding[2] && isFloating(value.dtype()) ? DType::Float : value.dtype();
    slot = promoteTypes(slot.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (std::optional<DType> dtype : byStanding)
    if (dtype && (!result || categoryOf(*dtype) > categoryOf(*result)))
      result = dtype;
  return *result;
}

Val convert(Val x, DType dtype) {
  return x.dtype() == dtype ? x : apply(Primitive::Convert, x, {dtype}).asNumber(x.isNumber());
}

Val widen(Val x) { return convert(x, computeType(x.dtype())); }

Dims broadcastSizes(ArrayRef<Val> values) {
  int64_t rank = 0;
  for (Val value : values)
    rank = std::max(rank, value.rank());
  Dims sizes(rank, Dim(1));
  Vals deciders(rank);
  for (Val value : values)
    for (int64_t axis = rank - value.rank(); axis < rank; ++axis) {
      Dim &common = sizes[axis];
      Dim size = value.size(axis - rank);
      if (size == 1 || size == common)
        continue;
      if (common != 1 && differ(common, size))
        fail(value, "{0} has the shape {1} and {2} has {3}, which do not broadcast", deciders[axis],
             toString(deciders[axis].sizes()), value, toString(value.sizes()));
      if (common == 1 || size.isStatic())
        common = size;
      else if (!common.isStatic())
        common = Dim(where(common.dynamic() == 1, size, common));
      deciders[axis] = value;
    }
  return sizes;
}

Val broadcastTo(Val x, const Dims &sizes) {
  Dims own = x.sizes();
  if (own == sizes)
    return x;
  bool fits = own.size() <= sizes.size();
  own.insert(own.begin(), fits ? sizes.size() - own.size() : 0, Dim(1));
  for (auto [from, to] : llvm::zip(own, sizes))
    fits &= from == 1 || !differ(from, to);
  if (!fits)
    fail(x, "{0} has the shape {1}, which does not broadcast to {2}", x, toString(x.sizes()), toString(sizes));
  x = reshape(x, own);
  return own == sizes ? x : apply(Primitive::Expand, x, {sizes});
}

Val sumTo(Val x, const Dims &sizes) {
  int64_t leading = x.rank() - sizes.size();
  Ints axes = range(leading);
  for (auto [index, size] : llvm::enumerate(sizes)) {
    int64_t axis = leading + index;
    if (size == 1 && x.size(axis) != 1) {
      axes.push_back(axis);
    } else if (!size.isStatic() && size != x.size(axis)) {
      // Only the run shows whether this axis was broadcast. The extra element is for a broadcast to size 0.
      Val longer = embed(x, axis, 0, x.size(axis) + 1);
      x = slice(where(size.dynamic() == 1, sum(x, {axis}), longer), axis, 0, size);
    }
  }
  return reshape(sum(x, axes), sizes);
}

Ints range(int64_t count) { return llvm::to_vector<6>(llvm::seq<int64_t>(0, std::max<int64_t>(count, 0))); }

Val full(Builder &builder, const Dims &sizes, Operand value, DType dtype) {
  return broadcastTo(convert(value.toVal(builder), dtype).asNumber(false), sizes);
}

Val fullLike(Val x, Operand value) { return full(x.builder(), x.sizes(), value, x.dtype()); }

Val iota(Builder &builder, const Dim &count) { return *builder.apply(operatorOf(Primitive::Iota), {count}).val(); }

Val indicesAlong(Val x, int64_t axis) {
  Dims sizes(x.rank(), Dim(1));
  sizes[x.axis(axis)] = x.size(axis);
  return reshape(iota(x.builder(), x.size(axis)), sizes);
}

Val elementwise(Primitive primitive, ArrayRef<Operand> operands) {
  bool areNumbers = false;
  Vals values = promote(builderOf(operands), operands, areNumbers);
  return applyBroadcast(primitive, values).asNumber(areNumbers);
}

Val operator-(Val x) { return elementwise(Primitive::Neg, {x}); }
Val abs(Val x) { return x.dtype() == DType::Bool || x.dtype() == DType::Byte ? x : elementwise(Primitive::Abs, {x}); }
Val floor(Val x) { return isFloating(x.dtype()) ? elementwise(Primitive::Floor, {x}) : x; }
Val ceil(Val x) { return isFloating(x.dtype()) ? elementwise(Primitive::Ceil, {x}) : x; }
Val round(Val x) { return isFloating(x.dtype()) ? elementwise(Primitive::Round, {x}) : x; }
Val sqrt(Val x) { return elementwise(Primitive::Sqrt, {x}); }
Val exp(Val x) { return elementwise(Primitive::Exp, {x}); }
Val log(Val x) { return elementwise(Primitive::Log, {x}); }
Val tanh(Val x) { return elementwise(Primitive::Tanh, {x}); }
Val erf(Val x) { return elementwise(Primitive::Erf, {x}); }
Val sigmoid(Val x) { return elementwise(Primitive::Sigmoid, {x}); }
Val expm1(Val x) { return elementwise(Primitive::Expm1, {x}); }
Val log1p(Val x) { return elementwise(Primitive::Log1p, {x}); }
Val sin(Val x) { return elementwise(Primitive::Sin, {x}); }
Val cos(Val x) { return elementwise(Primitive::Cos, {x}); }
Val pow(Operand a, Operand b) { return elementwise(Primitive::Pow, {a, b}); }
Val atan2(Operand y, Operand x) { return elementwise(Primitive::Atan2, {y, x}); }
Val operator~(Val x) { return x.dtype() == DType::Bool ? x ^ true : x ^ -1; }
Val shiftLeft(Operand a, Operand bits) { return elementwise(Primitive::ShiftLeft, {a, bits}); }
Val shiftRight(Operand a, Operand bits) { return elementwise(Primitive::ShiftRight, {a, bits}); }
Val max(Operand a, Operand b) { return elementwise(Primitive::Max, {a, b}); }
Val min(Operand a, Operand b) { return elementwise(Primitive::Min, {a, b}); }

Val where(Val condition, Operand whenTrue, Operand whenFalse) {
  bool areNumbers = false;
  Vals values = promote(condition.builder(), {whenTrue, whenFalse}, areNumbers);
  if (areNumbers && !condition.isNumber() && isFloating(values[0].dtype()))
    for (Val &value : values)
      value = convert(value, DType::Float);
  values.insert(values.begin(), convert(condition, DType::Bool));
  return applyBroadcast(Primitive::Select, values).asNumber(areNumbers && condition.isNumber());
}

Val isNaN(Val x) { return x != x; } // NOLINT(misc-redundant-expression)

Val isFinite(Val x) {
  if (!isFloating(x.dtype()))
    return full(x.builder(), x.sizes(), true, DType::Bool);
  return abs(x) < Scalar::highest(x.dtype());
}

Val detach(Val x) {
  if (!isFloating(x.dtype()) || x.splat())
    return x;
  return x.builder().call("gradus::detach", {x}).asNumber(x.isNumber());
}

Val check(Val x, Val ok, StringRef message) {
  if (std::optional<Scalar> always = ok.splat(); always && always->toBool())
    return x;
  ok = convert(ok, DType::Bool);
  if (ok.rank() > x.rank())
    ok = reduceAll(ok, Combine::Min);
  StringRef subject = x.builder().cursor.subject;
  std::string text = subject.empty() ? message.str() : (subject + ": " + message).str();
  return apply(Primitive::Check, x, {broadcastTo(ok, x.sizes()), text}).asNumber(x.isNumber());
}

Val checkIndex(Val index, const Dim &size, StringRef what, bool wrap) {
  if (!isInteger(index.dtype()))
    fail(index, "{0} is {1}, but each {2} must be an integer", index, index.dtype(), what);
  index = convert(index, DType::Long);
  Dim lowest = wrap ? Dim(0) - size : Dim(0);
  std::string bounds = size.isStatic() ? gradus::format(" [{0}, {1})", lowest, size) : "";
  index = check(index, (index >= lowest) & (index < size), what.str() + " {} is out of range" + bounds);
  return wrap ? where(index < 0, index + size, index) : index;
}

Val reshape(Val x, const Dims &sizes) { return x.sizes() == sizes ? x : apply(Primitive::Reshape, x, {sizes}); }

Val permute(Val x, ArrayRef<int64_t> order) {
  Ints axes;
  for (int64_t axis : order)
    axes.push_back(x.axis(axis));
  return axes == range(x.rank()) ? x : apply(Primitive::Permute, x, {axes});
}

Val transpose(Val x, int64_t a, int64_t b) {
  Ints order = range(x.rank());
  std::swap(order[x.axis(a)], order[x.axis(b)]);
  return permute(x, order);
}

Val moveAxis(Val x, int64_t from, int64_t to) {
  Ints order = range(x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return permute(x, order);
}

Val unsqueeze(Val x, int64_t axis) {
  if (axis < -x.rank() - 1 || axis > x.rank())
    fail(x, "{0} has {1} dimensions, so a new one cannot go at {2}", x, x.rank(), axis);
  Dims sizes = x.sizes();
  sizes.insert(sizes.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), Dim(1));
  return reshape(x, sizes);
}

Val squeeze(Val x, ArrayRef<int64_t> axes) {
  Ints removed = sortedAxes(x, axes);
  Dims sizes;
  for (int64_t axis : range(x.rank()))
    if (!llvm::is_contained(removed, axis))
      sizes.push_back(x.size(axis));
  return reshape(x, sizes);
}

Val slice(Val x, int64_t axis, const Dim &start, const Dim &size, int64_t step) {
  if (size == 0 || size == 1)
    step = 1;
  if (start == 0 && step == 1 && size == x.size(axis))
    return x;
  return apply(Primitive::Slice, x, {x.axis(axis), start, size, step});
}

Val embed(Val x, int64_t axis, const Dim &start, const Dim &size, int64_t step, Scalar fill) {
  if (x.size(axis) == 0 || x.size(axis) == 1)
    step = 1;
  if (start == 0 && step == 1 && size == x.size(axis))
    return x;
  return apply(Primitive::Pad, x, {x.axis(axis), start, size, step, fill.to(x.dtype())});
}

Val pad(Val x, int64_t axis, int64_t before, int64_t after, Scalar fill) {
  Dim size = x.size(axis), total = size + before + after;
  if (total.isStatic() && total.constant() < 0)
    fail(x, "dimension {0} of {1} has {2} elements, so it cannot be padded by {3} and {4}", axis, x, size, before,
         after);
  Dim skipped = minimum(Dim(0) - std::min<int64_t>(before, 0), size);
  Dim kept = maximum(size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0), 0);
  return embed(slice(x, axis, skipped, kept), axis, minimum(std::max<int64_t>(before, 0), total - kept), total, 1,
               fill);
}

Val window(Val x, int64_t axis, int64_t size, int64_t step, int64_t dilation) {
  return apply(Primitive::Window, x, {x.axis(axis), size, step, dilation});
}

Val concat(const Vals &parts, int64_t axis) {
  if (parts.size() == 1)
    return parts[0];
  return *parts[0].builder().apply(operatorOf(Primitive::Concat), {parts, parts[0].axis(axis)}).val();
}

StringRef nameOf(Combine combine) {
  constexpr StringRef Names[] = {"set", "add", "mul", "max", "min"};
  return Names[static_cast<int>(combine)];
}

Combine combineOf(const Node &node) {
  int code = 0;
  while (nameOf(static_cast<Combine>(code)) != node.stringAttribute("combine"))
    ++code;
  return static_cast<Combine>(code);
}

Scalar identityOf(Combine combine, DType dtype) {
  if (combine == Combine::Max || combine == Combine::Min)
    return combine == Combine::Max ? Scalar::lowest(dtype) : Scalar::highest(dtype);
  return Scalar(combine == Combine::Mul ? 1 : 0).to(dtype);
}

Val gather(Val x, Val index, int64_t axis) {
  Dims sizes = x.sizes();
  sizes[x.axis(axis)] = index.size(axis);
  return apply(Primitive::Gather, x, {broadcastTo(index, sizes), x.axis(axis)});
}

Val take(Val x, Val indices, int64_t axis) {
  Dims sizes(x.rank(), Dim(1));
  sizes[x.axis(axis)] = indices.numel();
  return gather(x, reshape(indices, sizes), axis);
}

Val scatter(Val x, Val index, Val updates, int64_t axis, Combine combine) {
  Dims sizes = x.sizes();
  sizes[x.axis(axis)] = index.size(axis);
  index = broadcastTo(index, sizes);
  updates = broadcastTo(convert(updates, x.dtype()), sizes);
  return apply(Primitive::Scatter, x, {index, updates, x.axis(axis), nameOf(combine)});
}

Val reduce(Val x, ArrayRef<int64_t> axes, Combine combine) {
  Ints sorted = sortedAxes(x, axes);
  llvm::erase_if(sorted, [&](int64_t axis) { return x.type().sizes()[axis] == 1; });
  return sorted.empty() ? x : apply(Primitive::Reduce, x, {sorted, nameOf(combine)});
}

Val sum(Val x, ArrayRef<int64_t> axes) { return reduce(x, axes, Combine::Add); }

Val reduceAll(Val x, Combine combine) { return reshape(reduce(x, range(x.rank()), combine), {}); }

Val scan(Val x, int64_t axis, Combine combine) { return apply(Primitive::Scan, x, {x.axis(axis), nameOf(combine)}); }

Val argsort(Val x, int64_t axis, bool descending) { return apply(Primitive::Argsort, x, {x.axis(axis), descending}); }

Val contract(Val a, Val b, ArrayRef<int64_t> axes) { return apply(Primitive::Contract, a, {b, sortedAxes(a, axes)}); }

} // namespace gradus
