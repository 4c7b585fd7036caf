#include "ir/ops/nn/Lookups.h"

namespace gradus {
namespace {

struct Lookup {
  /// As it is stored, and converted as the rows are.
  Val source, table;
  /// Sized as the rows are, but for a last axis of 1.
  Val indices;
};

/// Looks through the views and conversions that leave rows whole.
std::optional<Lookup> findLookup(Val rows, int depth = 0) {
  constexpr int MaxDepth = 16;
  if (depth == MaxDepth || !rows.type().isStatic() || rows.rank() < 2)
    return std::nullopt;
  Primitive primitive = rows.primitive();
  if (primitive == Primitive::Gather) {
    Val table = rows.input(0), indices = rows.input(1);
    bool takesRows = rows.value()->node()->intAttribute("axis") == 0 && table.rank() == 2 &&
                     indices.primitive() == Primitive::Expand && indices.input(0).sizes() == sizesWith(rows, 1, 1);
    if (!takesRows || !isLookedUpOften(table, rows.size(0)))
      return std::nullopt;
    return Lookup{table, table, indices.input(0)};
  }
  if (primitive != Primitive::Reshape && primitive != Primitive::Permute && primitive != Primitive::Convert)
    return std::nullopt;
  Ints order = primitive == Primitive::Permute ? rows.value()->node()->intsAttribute("order") : range(rows.rank());
  std::optional<Lookup> lookup = findLookup(rows.input(0), depth + 1);
  if (!lookup || lookup->table.size(1) != rows.size(-1) || order.back() != rows.rank() - 1)
    return std::nullopt;
  Val indices = primitive == Primitive::Permute ? permute(lookup->indices, order) : lookup->indices;
  return Lookup{lookup->source, convert(lookup->table, rows.dtype()),
                reshape(indices, sizesWith(rows, rows.rank() - 1, 1))};
}

/// The table's numbers in `Float`, with a gradient that goes past its rounding.
Val widenedTable(const Lookup &lookup) {
  Val source = convert(lookup.source, DType::Float), fixed = detach(source);
  Val zeros = source - fixed;
  return detach(widen(lookup.table)) + zeros;
}

} // namespace

Val countLookups(Val table, Val indices, DType dtype) {
  Val none = full(table.builder(), {table.size(0)}, 0, dtype);
  return scatter(none, indices, table.builder().number(1), 0, Combine::Add);
}

bool isLookedUpOften(Val table, const Dim &lookups) {
  // To look up an element of the result, and to add up its gradient, costs no more than so many of its terms.
  constexpr double LookupTerms = 16;
  if (!table.type().isStatic() || !lookups.isStatic() || !isFloating(table.dtype()) || table.numel() == 0)
    return false;
  // Each rank would multiply the whole table.
  double own = 1.0 * lookups.constant() / table.builder().ranks;
  return (own - table.extent(0)) * table.extent(1) >= LookupTerms * own;
}

Val affineOfRows(Val rows, Val weight, OptionalVal bias, OptionalVal secondBias) {
  requireAffine(rows, weight, bias);
  auto map = [&](Val x) {
    Val factor = convert(weight, x.dtype());
    Val y = affine(x, factor, bias ? OptionalVal(convert(*bias, x.dtype())) : std::nullopt);
    return secondBias ? y + widen(*secondBias) : y;
  };
  std::optional<Lookup> lookup = findLookup(rows);
  if (!lookup)
    return map(rows);
  Val indices = formulas::flatten(lookup->indices);
  // The sum of a row's gradients could overflow in `Half`, though none of them does.
  Val table = rows.dtype() == DType::Half ? widenedTable(*lookup) : lookup->table;
  // A row that nobody looks up may hold a NaN, which must not reach a weight's gradient.
  Val isUsed = unsqueeze(countLookups(table, indices, DType::Int) != 0, 1);
  return take(map(where(isUsed, table, 0)), indices, 0);
}

} // namespace gradus
