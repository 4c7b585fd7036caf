#include "ir/ops/nn/Lookups.h"

#include "ir/ops/nn/Layers.h"

namespace gradus {
namespace {

struct Lookup {
  Val table;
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
    return Lookup{table, indices.input(0)};
  }
  if (primitive != Primitive::Reshape && primitive != Primitive::Permute && primitive != Primitive::Convert)
    return std::nullopt;
  Ints order = primitive == Primitive::Permute ? rows.value()->node()->intsAttribute("order") : range(rows.rank());
  std::optional<Lookup> lookup = findLookup(rows.input(0), depth + 1);
  if (!lookup || lookup->table.size(1) != rows.size(-1) || order.back() != rows.rank() - 1)
    return std::nullopt;
  Val indices = primitive == Primitive::Permute ? permute(lookup->indices, order) : lookup->indices;
  return Lookup{convert(lookup->table, rows.dtype()), reshape(indices, sizesWith(rows, rows.rank() - 1, 1))};
}

} // namespace

bool isLookedUpOften(Val table, const Dim &lookups) {
  // To look up an element of the result, and to add up its gradient, costs no more than so many of its terms.
  constexpr double LookupTerms = 16;
  if (!table.type().isStatic() || !lookups.isStatic() || !isFloating(table.dtype()) || table.numel() == 0)
    return false;
  return 1.0 * (lookups.constant() - table.extent(0)) * table.extent(1) >= LookupTerms * lookups.constant();
}

Val mapRows(Val x, function_ref<Val(Val)> map) {
  std::optional<Lookup> lookup = findLookup(x);
  if (!lookup)
    return map(x);
  Builder &builder = x.builder();
  Val indices = formulas::flatten(lookup->indices);
  // A row that nobody looks up may hold a NaN, which must not reach a weight's gradient.
  Val none = full(builder, {lookup->table.size(0)}, 0, DType::Int);
  Val isUsed = unsqueeze(scatter(none, indices, builder.number(1), 0, Combine::Add) != 0, 1);
  Val mapped = map(where(isUsed, lookup->table, 0));
  return splitAxis(take(mapped, indices, 0), 0, sizesOf(x, range(x.rank() - 1)));
}

} // namespace gradus
