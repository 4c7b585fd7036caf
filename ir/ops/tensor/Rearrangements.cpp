#include "ir/ops/SizeChecks.h"
#include "ir/ops/tensor/Formulas.h"

namespace gradus {
using namespace formulas;

/// Converts the tensors to their common type, in which each counts whatever its rank.
static Vals inCommonType(Builder &builder, Vals tensors) {
  if (tensors.empty())
    fail(builder, "needs at least one tensor");
  DType dtype = tensors.front().dtype();
  for (Val x : tensors)
    dtype = promoteTypes(dtype, x.dtype());
  for (Val &x : tensors)
    x = convert(x, dtype).asNumber(false);
  return tensors;
}

static Val join(Builder &builder, const Vals &tensors, int64_t axis) {
  Vals parts = inCommonType(builder, tensors);
  Val first = parts.front();
  // An empty vector joins tensors of any sizes.
  llvm::erase_if(parts, [](Val x) { return x.rank() == 1 && x.size(0) == 0; });
  if (parts.empty())
    return first;
  first = parts.front();
  axis = wrapAxis(builder, axis, first.rank());
  for (Val x : parts) {
    requireRankAtLeast(x, 1);
    if (x.rank() != first.rank() ||
        llvm::any_of(range(x.rank()), [&](int64_t i) { return i != axis && differ(x.size(i), first.size(i)); }))
      fail(x, "{0} has sizes {1} and {2} has {3}, but only axis {4} may differ", first, toString(first.sizes()), x,
           toString(x.sizes()), axis);
  }
  return concat(parts, axis);
}

static Val joinOnNewAxis(Builder &builder, const Vals &tensors, int64_t axis) {
  Vals parts = inCommonType(builder, tensors);
  for (Val x : tensors)
    requireSameSizes(tensors.front(), x);
  return stack(parts, wrapAxis(builder, axis, parts.front().rank() + 1));
}

static Vals withRankAtLeast(Vals tensors, int64_t rank) {
  for (Val &x : tensors)
    x = x.builder().call(gradus::format("aten::atleast_{0}d", rank), {x});
  return tensors;
}

static Val joinHorizontally(Builder &builder, const Vals &tensors) {
  return join(builder, withRankAtLeast(tensors, 1), !tensors.empty() && tensors.front().rank() > 1 ? 1 : 0);
}

static Val joinAsColumns(Builder &builder, Vals tensors) {
  for (Val &x : tensors)
    x = x.rank() < 2 ? alongAxis(x, 0, 2) : x;
  return join(builder, tensors, 1);
}

static void defineJoins(OpSet &ops) {
  auto define = [&](StringRef schema, StringRef doc) -> OpSet::Entry & {
    return ops.composite(schema).doc(doc).autocast(Autocast::Widest).out();
  };
  define("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", "Joins tensors along the axis `dim`.")
      .overload("aten::concat(Tensor[] tensors, int dim=0) -> Tensor")
      .overload("aten::concatenate(Tensor[] tensors, int dim=0) -> Tensor")
      .body(join);
  define("aten::stack(Tensor[] tensors, int dim=0) -> Tensor", "Joins tensors along a new axis.").body(joinOnNewAxis);
  define("aten::hstack(Tensor[] tensors) -> Tensor", "Joins vectors end to end, and other tensors along axis 1.")
      .body(joinHorizontally);
  define("aten::vstack(Tensor[] tensors) -> Tensor", "Joins tensors along axis 0, with vectors as rows.")
      .overload("aten::row_stack(Tensor[] tensors) -> Tensor")
      .body(+[](Builder &builder, const Vals &tensors) { return join(builder, withRankAtLeast(tensors, 2), 0); });
  define("aten::dstack(Tensor[] tensors) -> Tensor", "Joins tensors along axis 2.")
      .body(+[](Builder &builder, const Vals &tensors) { return join(builder, withRankAtLeast(tensors, 3), 2); });
  define("aten::column_stack(Tensor[] tensors) -> Tensor", "Joins tensors along axis 1, with vectors as columns.")
      .body(joinAsColumns);
}

/// Repeats the whole of `axis` if `place` is that axis, and each element if it is the next.
static Val repeatAxis(Val x, int64_t axis, int64_t place, const Dim &times) {
  if (times == 1)
    return x;
  Val raised = unsqueeze(x, place);
  Val repeated = broadcastTo(raised, sizesWith(raised, place, nonNegative(x.builder(), times, "a number of repeats")));
  return reshape(repeated, sizesWith(x, axis, x.size(axis) * times));
}

static Val repeatWhole(Val x, const Dims &repeats) {
  if (repeats.size() < x.rank())
    fail(x, "{0} has {1} axes, but there are only {2} repeats", x, x.rank(), repeats.size());
  while (x.rank() < repeats.size())
    x = unsqueeze(x, 0);
  for (auto [axis, times] : llvm::enumerate(repeats))
    x = repeatAxis(x, axis, axis, times);
  return x;
}

static Val tile(Val x, Dims repeats) {
  while (repeats.size() < x.rank())
    repeats.insert(repeats.begin(), Dim(1));
  return repeatWhole(x, repeats);
}

/// Each index of `repeats`, as often as the element there says.
static Val repeatedIndices(Val repeats, const std::optional<Dim> &outputSize) {
  Builder &builder = repeats.builder();
  if (repeats.rank() != 1 || (repeats.dtype() != DType::Long && repeats.dtype() != DType::Int))
    fail(repeats, "the repeats {0} must be a Long or Int vector", repeats);
  Val counts =
      ensure(convert(repeats, DType::Long), repeats >= 0, "a number of repeats must not be negative, but is {}");
  Val sum = reduceAll(counts, Combine::Add);
  if (outputSize)
    ensure(sum, sum == *outputSize, "the repeats add up to {}, which is not `output_size`");
  Dim total = outputSize ? nonNegative(builder, *outputSize, "`output_size`") : Dim(sum);
  Val ends = scan(counts, 0, Combine::Add);
  Val ones = fullLike(ends, 1);
  Val steps = scatter(full(builder, {total + 1}, 0, DType::Long), ends, ones, 0, Combine::Add);
  return convert(slice(scan(steps, 0, Combine::Add), 0, 0, total), repeats.dtype());
}

static Val repeatEach(Val x, const Dim &times, std::optional<Axis> along, const std::optional<Dim> &outputSize) {
  x = along ? x : flatten(x);
  requireRankAtLeast(x, 1);
  int64_t axis = along.value_or(Axis{0});
  Val result = repeatAxis(x, axis, axis + 1, times);
  if (outputSize && mismatched(*outputSize, result.size(axis)))
    fail(x, "the repeats add up to {0}, but `output_size` is {1}", result.size(axis), *outputSize);
  return result;
}

static Val repeatEachByCounts(Val x, Val repeats, std::optional<Axis> along, const std::optional<Dim> &outputSize) {
  if (repeats.rank() <= 1 && repeats.numel() == 1 && isInteger(repeats.dtype()))
    return repeatEach(x, Dim(repeats), along, outputSize);
  x = along ? x : flatten(x);
  requireRankAtLeast(x, 1);
  int64_t axis = along.value_or(Axis{0});
  if (repeats.rank() == 1 && differ(repeats.size(0), x.size(axis)))
    fail(x, "axis {0} has size {1}, but {2} has {3} elements", axis, x.size(axis), repeats, repeats.size(0));
  // A single count serves every element, also where only the run shows that there is just one.
  if (repeats.rank() == 1)
    repeats = broadcastTo(repeats, {x.size(axis)});
  return take(x, convert(repeatedIndices(repeats, outputSize), DType::Long), axis);
}

static void defineRepeats(OpSet &ops) {
  ops.composite("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor")
      .doc("Repeats the whole tensor along each axis.")
      .body(repeatWhole);
  ops.composite("aten::tile(Tensor self, SymInt[] dims) -> Tensor")
      .doc("As `repeat`, where missing leading counts are 1.")
      .body(tile);
  // First, since PyTorch prints two arguments only for this overload.
  ops.composite("aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor")
      .doc("Each index of `repeats`, as often as the element there says.")
      .differentiability(Differentiability::NotNeeded)
      .body(repeatedIndices);
  StringRef rest = "int? dim=None, *, SymInt? output_size=None) -> Tensor";
  ops.composite(gradus::format("aten::repeat_interleave.self_int(Tensor self, SymInt repeats, {0}", rest))
      .doc("Repeats each element along `dim`, or of the flattened tensor.")
      .body(repeatEach);
  ops.composite(gradus::format("aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, {0}", rest))
      .doc("Repeats each element along `dim` by its own count.")
      .body(repeatEachByCounts);
}

static Val rollAxis(Val x, int64_t axis, const Dim &shift) {
  Dim size = x.size(axis);
  Dim period = maximum(size, 1);
  Dim rest = shift - shift / period * period + period;
  Dim moved = rest - rest / period * period;
  if (moved == 0)
    return x;
  return concat({slice(x, axis, size - moved, moved), slice(x, axis, 0, size - moved)}, axis);
}

static Val roll(Val x, const Dims &shifts, const Ints &axes) {
  if (axes.empty() && shifts.size() == 1) {
    Val rolled = rollAxis(flatten(x), 0, shifts.front());
    return reshape(rolled, x.sizes());
  }
  if (shifts.empty() || shifts.size() != axes.size())
    fail(x, "there are {0} shifts for {1} axes", shifts.size(), axes.size());
  for (auto [shift, axis] : llvm::zip(shifts, axes))
    x = rollAxis(x, x.axis(axis), shift);
  return x;
}

static Val flipAxes(Val x, const Axes &axes) {
  for (int64_t axis : axes)
    x = x.rank() == 0 ? x : flip(x, axis);
  return x;
}

static Val rotate(Val x, int64_t turns, const Axes &axes) {
  if (axes.size() != 2)
    fail(x, "needs two axes, not {0}", axes.size());
  for (int64_t turn = 0; turn < (turns & 3); ++turn)
    x = transpose(flip(x, axes[1]), axes[0], axes[1]);
  return x;
}

static void defineTurns(OpSet &ops) {
  ops.composite("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor")
      .doc("Shifts elements along the axes `dims`, or along the flattened tensor, wrapping around.")
      .body(roll);
  ops.composite("aten::flip(Tensor self, int[] dims) -> Tensor").doc("Reverses the axes `dims`.").body(flipAxes);
  ops.composite("aten::flipud(Tensor self) -> Tensor").doc("Reverses axis 0.").body(+[](Val x) { return flip(x, 0); });
  ops.composite("aten::fliplr(Tensor self) -> Tensor").doc("Reverses axis 1.").body(+[](Val x) { return flip(x, 1); });
  ops.composite("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor")
      .doc("Turns by `k` right angles, from the first of `dims` toward the second.")
      .body(rotate);
}

/// How far each element of the last two axes is above the main diagonal.
static Val diagonalOffsets(Val x) {
  requireRankAtLeast(x, 2);
  Val columns = indicesAlong(x, -1);
  return columns - indicesAlong(x, -2);
}

static Val embedDiagonal(Val x, int64_t offset, int64_t rowAxis, int64_t columnAxis) {
  requireRankAtLeast(x, 1);
  int64_t rank = x.rank();
  offset = std::clamp(offset, -MaxElements, MaxElements);
  Dim size = x.size(-1) + std::abs(offset);
  Val columns = unsqueeze(embed(x, -1, std::max<int64_t>(offset, 0), size), rank - 1);
  Val square = broadcastTo(columns, sizesWith(columns, rank - 1, size));
  square = where(diagonalOffsets(square) == offset, square, false);
  return x.builder().call("aten::movedim", {square, Ints{rank - 1, rank}, Ints{rowAxis, columnAxis}});
}

static Val diagonalOrMatrix(Val x, int64_t offset) {
  if (x.rank() != 1 && x.rank() != 2)
    fail(x, "{0} must be a vector or a matrix", x);
  return x.rank() == 1 ? embedDiagonal(x, offset, 0, 1) : x.builder().call("aten::diagonal", {x, offset});
}

static Val sumOfDiagonal(Val x) {
  if (x.rank() != 2)
    fail(x, "{0} must be a matrix", x);
  return x.builder().call("aten::sum", {diagonalOrMatrix(x, 0)});
}

static void defineTriangles(OpSet &ops) {
  ops.composite("aten::tril(Tensor self, SymInt diagonal=0) -> Tensor")
      .doc("Zeroes the elements above a diagonal of the last two axes.")
      .body(+[](Val x, const Dim &offset) { return where(diagonalOffsets(x) <= offset, x, false); })
      .inPlace()
      .out();
  ops.composite("aten::triu(Tensor self, SymInt diagonal=0) -> Tensor")
      .doc("Zeroes the elements below a diagonal of the last two axes.")
      .body(+[](Val x, const Dim &offset) { return where(diagonalOffsets(x) >= offset, x, false); })
      .inPlace()
      .out();
  ops.composite("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor")
      .doc("Matrices of zeros with the last axis of `self` on a diagonal.")
      .body(embedDiagonal);
  ops.composite("aten::diag(Tensor self, int diagonal=0) -> Tensor")
      .doc("A diagonal of a matrix, or a matrix with a vector on a diagonal.")
      .body(diagonalOrMatrix)
      .out();
  ops.composite("aten::trace(Tensor self) -> Tensor").doc("The sum of a matrix's diagonal.").body(sumOfDiagonal);
  ops.composite("aten::fill_diagonal(Tensor self, Scalar fill_value, bool wrap=False) -> Tensor")
      .doc("Sets the main diagonal of a matrix; with `wrap` it starts again below a blank row.")
      .body(+[](Val x, Val value, bool wrap) {
        if (x.rank() != 2)
          fail(x, "{0} must be a matrix", x);
        Val offsets = diagonalOffsets(x);
        Val isOnDiagonal = (wrap ? offsets % (x.size(1) + 1) : offsets) == 0;
        return where(isOnDiagonal, fillValue(value, x.dtype()), x);
      })
      .inPlace();
}

void defineRearrangements(OpSet &ops) {
  defineJoins(ops);
  defineRepeats(ops);
  defineTurns(ops);
  defineTriangles(ops);
}

} // namespace gradus
