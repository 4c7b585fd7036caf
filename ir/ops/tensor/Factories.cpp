#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

using OptionalType = std::optional<DType>;

static Val filled(Builder &builder, const Dims &sizes, Val value, DType dtype) {
  Val element = fillValue(value, dtype);
  return broadcastTo(element, nonNegative(builder, sizes));
}

static OpSet::Entry &factory(OpSet &ops, StringRef head, StringRef doc, StringRef tail = "") {
  return ops.composite(gradus::format("aten::{0}, *, {1}{2}) -> Tensor", head, factoryOptions(), tail))
      .doc(doc)
      .differentiability(Differentiability::NotNeeded);
}

static constexpr StringRef WithFormat = ", MemoryFormat? memory_format=None";

/// `zeros`, `zeros_like` and `new_zeros`, or their kin.
static void defineConstant(OpSet &ops, StringRef name, StringRef what, int64_t value) {
  factory(ops, gradus::format("{0}(SymInt[] size", name), gradus::format("{0}, by default `Float`.", what),
          name == "empty" ? WithFormat : "")
      .body([value](Builder &builder, const Dims &sizes, OptionalType dtype) {
        return filled(builder, sizes, builder.number(value), dtype.value_or(DType::Float));
      })
      .out();
  factory(ops, gradus::format("{0}_like(Tensor self", name),
          gradus::format("{0}, with the sizes and type of `self`.", what), WithFormat)
      .body([value](Builder &builder, Val x, OptionalType dtype) {
        return full(builder, x.sizes(), value, dtype.value_or(x.dtype()));
      });
  factory(ops, gradus::format("new_{0}(Tensor self, SymInt[] size", name),
          gradus::format("{0}, of the type of `self`.", what))
      .body([value](Builder &builder, Val x, const Dims &sizes, OptionalType dtype) {
        return filled(builder, sizes, builder.number(value), dtype.value_or(x.dtype()));
      });
}

static void defineFills(OpSet &ops) {
  defineConstant(ops, "zeros", "Zeros", 0);
  defineConstant(ops, "ones", "Ones", 1);
  defineConstant(ops, "empty", "Zeros, which stand for unset elements", 0);
  factory(ops, "full(SymInt[] size, Scalar fill_value", "One value everywhere, by default of that value's type.")
      .body(+[](Builder &builder, const Dims &sizes, Val value, OptionalType dtype) {
        return filled(builder, sizes, detach(value), dtype.value_or(resultType({value.asNumber()})));
      })
      .out();
  factory(ops, "full_like(Tensor self, Scalar fill_value", "One value, with the sizes and type of `self`.", WithFormat)
      .body(+[](Builder &builder, Val x, Val value, OptionalType dtype) {
        Dims sizes = x.sizes();
        return filled(builder, sizes, detach(value), dtype.value_or(x.dtype()));
      });
  factory(ops, "new_full(Tensor self, SymInt[] size, Scalar fill_value", "One value, of the type of `self`.")
      .body(+[](Builder &builder, Val x, const Dims &sizes, Val value, OptionalType dtype) {
        return filled(builder, sizes, detach(value), dtype.value_or(x.dtype()));
      });
  factory(ops, "scalar_tensor(Scalar s", "A number as a 0-d tensor, by default `Float`.")
      .body(+[](Val value, OptionalType dtype) { return fillValue(detach(value), dtype.value_or(DType::Float)); });
}

/// A number in the widest type of its kind.
static Val asNumber(Val value, bool isWhole) {
  return fillValue(detach(value), isWhole ? DType::Long : DType::Double).asNumber();
}

static Val steppedRange(Val start, Val end, Val step, OptionalType wanted) {
  Builder &builder = start.builder();
  bool isWhole = !isFloating(start.dtype()) && !isFloating(end.dtype()) && !isFloating(step.dtype());
  DType dtype = typeIn(Domain::Numeric, wanted.value_or(isWhole ? DType::Long : DType::Float), builder);
  start = asNumber(start, isWhole);
  step = asNumber(step, isWhole);
  step = ensure(step, step != 0, "the step must not be 0");
  Val span = asNumber(end, isWhole) - start;
  Val steps = convert(span, DType::Double).asNumber() / step;
  Val isForward = steps >= 0;
  steps = ensure(steps, isForward & (steps <= MaxElements), "the end is {} steps from the start");
  Val count = isWhole ? -floorDivide(-span, step) : convert(ceil(steps), DType::Long);
  Val indices = iota(builder, Dim(count));
  if (!isFloating(dtype)) {
    start = asNumber(start, true);
    step = asNumber(step, true);
  }
  Val offsets = convert(indices, step.dtype());
  if (step.splat() != Scalar(1))
    offsets = offsets * step;
  return convert(start.splat() == Scalar(0) ? offsets : offsets + start, dtype);
}

/// In `Double`, counted from the nearer end so that both are met exactly.
static Val evenlySpaced(Val start, Val end, int64_t count) {
  Builder &builder = start.builder();
  Val index = convert(iota(builder, nonNegative(builder, count, "the number of steps")), DType::Double);
  if (count <= 1)
    return broadcastTo(start.asNumber(false), {count});
  Val step = (end - start) / (count - 1);
  Val fromStart = start + index * step;
  Val fromEnd = end - (count - 1 - index) * step;
  return where(index < count / 2, fromStart, fromEnd);
}

/// PyTorch truncates the ends of an integer range first.
static Val spacedFor(DType dtype, Val start, Val end, int64_t count) {
  auto bound = [&](Val value) { return asNumber(asNumber(value, !isFloating(dtype)), false); };
  start = bound(start);
  return evenlySpaced(start, bound(end), count);
}

static Val linearlySpaced(Val start, Val end, int64_t count, OptionalType wanted) {
  DType dtype = wanted.value_or(DType::Float);
  return convert(spacedFor(dtype, start, end, count), dtype);
}

static Val geometricallySpaced(Val start, Val end, int64_t count, double base, OptionalType wanted) {
  DType dtype = wanted.value_or(DType::Float);
  return convert(pow(base, spacedFor(dtype, start, end, count)), dtype);
}

static void defineRanges(OpSet &ops) {
  StringRef doc = "From `start` in steps up to, but without, `end`; by default `Long` if all are integers.";
  auto upTo = +[](Builder &builder, Val end, OptionalType dtype) {
    Val start = builder.number(0);
    return steppedRange(start, end, builder.number(1), dtype);
  };
  // PyTorch prints all the options. Without defaults for them, a hand-written `arange(a, b)` is no `arange(end,
  // dtype)`.
  auto withOptions = [&](StringRef head) -> OpSet::Entry & {
    StringRef options = "ScalarType? dtype, Layout? layout, Device? device, bool? pin_memory=None";
    return ops.composite(gradus::format("aten::{0}, *, {1}) -> Tensor", head, options))
        .doc(doc)
        .differentiability(Differentiability::NotNeeded);
  };
  withOptions("arange(Scalar end").body(upTo);
  withOptions("arange.start(Scalar start, Scalar end").body(+[](Val start, Val end, OptionalType dtype) {
    return steppedRange(start, end, end.builder().number(1), dtype);
  });
  ops.composite("aten::arange.end(Scalar end) -> Tensor")
      .doc(doc)
      .differentiability(Differentiability::NotNeeded)
      .body([upTo](Builder &builder, Val end) { return upTo(builder, end, std::nullopt); })
      .out();
  factory(ops, "arange.start_step(Scalar start, Scalar end, Scalar step=1", doc).body(steppedRange).out();
  factory(ops, "linspace(Scalar start, Scalar end, int steps", "`steps` evenly spaced numbers from `start` to `end`.")
      .body(linearlySpaced)
      .out();
  factory(ops, "logspace(Scalar start, Scalar end, int steps, float base=10.",
          "`base` to the powers that `linspace` gives.")
      .body(geometricallySpaced)
      .out();
}

static Val identityMatrix(Builder &builder, const Dim &rows, const Dim &columns, OptionalType dtype) {
  Dims sizes = nonNegative(builder, {rows, columns});
  Val rowIndices = unsqueeze(iota(builder, sizes[0]), 1);
  return convert(rowIndices == iota(builder, sizes[1]), dtype.value_or(DType::Float));
}

/// How many elements of a matrix are on or below a diagonal.
static int64_t lowerTriangleSize(int64_t rows, int64_t columns, int64_t offset) {
  int64_t firstRow = std::clamp<int64_t>(-offset, 0, rows);
  int64_t firstFullRow = std::clamp(columns - 1 - offset, firstRow, rows);
  return (firstFullRow - firstRow) * (firstRow + firstFullRow + 2 * offset + 1) / 2 + (rows - firstFullRow) * columns;
}

static Val triangleIndices(Builder &builder, int64_t rows, int64_t columns, int64_t offset, DType dtype, bool isLower) {
  Val matrix = filled(builder, {rows, columns}, builder.number(true), DType::Bool);
  offset = std::clamp(offset, -rows - 1, columns + 1);
  int64_t count = isLower ? lowerTriangleSize(rows, columns, offset) : lowerTriangleSize(columns, rows, -offset);
  Val flat = positionsOfTrue(builder.call(isLower ? "aten::tril" : "aten::triu", {matrix, offset}), count);
  return convert(stack(coordinatesOf(flat, {rows, columns}), 0), dtype);
}

static void defineMatrices(OpSet &ops) {
  // First, so that a hand-written `eye(n, m)` is no `eye(n, dtype)`.
  ops.composite("aten::eye.sizes(SymInt n, SymInt m) -> Tensor")
      .doc("A matrix with ones on its diagonal.")
      .differentiability(Differentiability::NotNeeded)
      .body(+[](Builder &builder, const Dim &rows, const Dim &columns) {
        return identityMatrix(builder, rows, columns, std::nullopt);
      });
  factory(ops, "eye(SymInt n", "The identity matrix.")
      .body(+[](Builder &builder, const Dim &size, OptionalType dtype) {
        return identityMatrix(builder, size, size, dtype);
      })
      .out();
  factory(ops, "eye.m(SymInt n, SymInt m", "A matrix with ones on its diagonal.").body(identityMatrix).out();
  for (bool isLower : {true, false})
    ops.composite(gradus::format("aten::tri{0}_indices(int row, int col, int offset=0, *, {1}) -> Tensor",
                                 isLower ? "l" : "u", factoryOptions("4")))
        .doc(gradus::format("The rows and the columns of the elements on and {0} a diagonal.",
                            isLower ? "below" : "above"))
        .differentiability(Differentiability::NotNeeded)
        .body([isLower](Builder &builder, int64_t rows, int64_t columns, int64_t offset, OptionalType dtype) {
          return triangleIndices(builder, rows, columns, offset, dtype.value_or(DType::Long), isLower);
        });
}

/// Appends the numbers of nested lists, which must have `sizes`.
static void collect(Builder &builder, const Arg &data, ArrayRef<int64_t> sizes, std::vector<const Arg *> &numbers) {
  const Arg::List *items = data.list();
  if (sizes.empty() ? !data.scalar() && !data.val() : !items || items->size() != sizes.front())
    fail(builder, "needs a number, or lists of numbers of equal lengths");
  if (sizes.empty())
    return numbers.push_back(&data);
  for (const Arg &item : *items)
    collect(builder, item, sizes.drop_front(), numbers);
}

static Val fromData(Builder &builder, const Arg &data, OptionalType wanted) {
  Ints sizes;
  for (const Arg *level = &data; level && level->list();
       level = level->list()->empty() ? nullptr : level->list()->data())
    sizes.push_back(level->list()->size());
  if (sizes.size() > MaxRank)
    fail(builder, "the lists are nested {0} deep, but a tensor has at most {1} axes", sizes.size(), MaxRank);
  std::vector<const Arg *> numbers;
  collect(builder, data, sizes, numbers);
  auto read = [&](const Arg *number) { return detail::readArg<Val>(builder, *number, 0); };
  DType dtype = wanted.value_or(numbers.empty() ? DType::Float : resultType({read(numbers.front()).asNumber()}));
  if (llvm::all_of(numbers, [](const Arg *number) { return number->scalar(); })) {
    std::vector<Scalar> values;
    for (const Arg *number : numbers)
      values.push_back(*number->scalar());
    return builder.constant(Tensor::of(dtype, sizes, values));
  }
  Vals elements;
  for (const Arg *number : numbers)
    elements.push_back(fillValue(detach(read(number)), dtype));
  return reshape(stack(elements, 0), toDims(sizes));
}

static void defineFromData(OpSet &ops) {
  for (StringRef name : {"tensor", "as_tensor"}) {
    std::string options = gradus::format("*, ScalarType? dtype=None, Device? device=None{0}) -> Tensor",
                                         name == "tensor" ? ", bool requires_grad=False" : "");
    ops.composite(gradus::format("aten::{0}(t[] data, {1}", name, options))
        .overload(gradus::format("aten::{0}.number(Scalar t, {1}", name, options))
        .doc("A tensor of a number or of nested lists; by default `Bool`, `Long` or `Float`.")
        .differentiability(Differentiability::NotNeeded)
        .body(fromData);
  }
  ops.composite("aten::as_tensor.Tensor(Tensor(a) data, *, ScalarType? dtype=None, Device? device=None) -> Tensor(a)")
      .doc("The tensor itself, converted if an element type is given.")
      .aliasing(Aliasing::IfBodyIsIdentity)
      .body(+[](Val x, OptionalType dtype) { return convert(x, dtype.value_or(x.dtype())); });
}

static Val sizesAsTensor(Builder &builder, Val x) { return fromData(builder, x.sizes(), DType::Long); }

void defineFactories(OpSet &ops) {
  ops.composite("aten::_shape_as_tensor(Tensor self) -> Tensor")
      .doc("The sizes of `self`, as a `Long` vector.")
      .differentiability(Differentiability::NotNeeded)
      .body(sizesAsTensor);
  defineFills(ops);
  defineRanges(ops);
  defineMatrices(ops);
  defineFromData(ops);
}

} // namespace gradus
