#include "passes/step/RowSparse.h"

#include "ir/ops/training/Updates.h"

#include "llvm/ADT/SmallPtrSet.h"

namespace gradus {

Val broadcastElement(Val x) {
  while (x.primitive() == Primitive::Expand || x.primitive() == Primitive::Reshape)
    x = x.input(0);
  return x.type().isStatic() && product(x.type().sizes()) == 1 ? x : Val();
}

Val scatteredRows(Val x) {
  if (x.primitive() != Primitive::Scatter || x.value()->node()->intAttribute("axis") != 0 ||
      combineOf(*x.value()->node()) != Combine::Add)
    return {};
  Val index = x.input(1);
  Val column = index.primitive() == Primitive::Expand ? index.input(0) : index;
  if (!llvm::all_of(column.type().sizes().drop_front(), [](int64_t size) { return size == 1; }))
    return {};
  return broadcastTo(reshape(column, {column.size(0)}), {index.size(0)});
}

namespace {

/// Gathers the terms of a sum, with a stack of its own: an unrolled loop gives a chain as long as the loop.
class TermFinder {
public:
  explicit TermFinder(Val gradient) : gradient(gradient), dtype(computeType(gradient.dtype())) {}

  std::optional<RowSparse> find() {
    pending.push_back({gradient, {}});
    llvm::SmallPtrSet<const Value *, 8> seen;
    while (!pending.empty()) {
      Term term = pending.pop_back_val();
      if (std::optional<Scalar> constant = term.value.splat(); constant && !constant->toBool())
        continue;
      // A shared term could double the work at every level.
      if (!seen.insert(term.value.value()).second || !visit(term))
        return std::nullopt;
    }
    if (rows.empty())
      return std::nullopt;
    std::reverse(rows.begin(), rows.end());
    std::reverse(values.begin(), values.end());
    return RowSparse{concat(rows, 0), concat(values, 0)};
  }

private:
  struct Term {
    Val value;
    Val factor; ///< Null for 1.
  };

  bool visit(const Term &term) {
    Val x = term.value;
    if (x.rank() == 0 || x.size(0) != gradient.size(0) || !isFloating(x.dtype()))
      return false;
    switch (x.primitive()) {
    case Primitive::Add: pending.append({{x.input(0), term.factor}, {x.input(1), term.factor}}); return true;
    case Primitive::Reshape:
    case Primitive::Convert:
    case Primitive::Copy: pending.push_back({x.input(0), term.factor}); return true;
    case Primitive::Neg: return scale(term, x.input(0), x.builder().constant(-1, dtype));
    case Primitive::Mul:
      return scale(term, x.input(0), scalar(x.input(1))) || scale(term, x.input(1), scalar(x.input(0)));
    case Primitive::Div: return scalar(x.input(1)) && scale(term, x.input(0), 1 / scalar(x.input(1)));
    default: return addScatter(term);
    }
  }

  Val scalar(Val x) const {
    Val element = broadcastElement(x);
    return element ? convert(reshape(element, {}), dtype) : Val();
  }

  bool scale(const Term &term, Val operand, Val factor) {
    if (factor)
      pending.push_back({operand, term.factor ? term.factor * factor : factor});
    return static_cast<bool>(factor);
  }

  bool addScatter(const Term &term) {
    Val x = term.value;
    Val listed = scatteredRows(x);
    if (!listed)
      return false;
    Dims scattered = x.sizes(), wanted = gradient.sizes();
    scattered[0] = wanted[0] = listed.size(0);
    Val updates = convert(reshape(broadcastTo(x.input(2), scattered), wanted), dtype);
    rows.push_back(listed);
    values.push_back(term.factor ? updates * term.factor : updates);
    pending.push_back({x.input(0), term.factor});
    return true;
  }

  Val gradient;
  DType dtype;
  SmallVector<Term> pending;
  Vals rows;
  Vals values;
};

} // namespace

std::optional<RowSparse> RowSparse::of(Val gradient) {
  if (gradient.rank() == 0 || !gradient.type().isStatic())
    return std::nullopt;
  std::optional<RowSparse> sparse = TermFinder(gradient).find();
  if (sparse && sparse->rows.size(0).orDynamic() >= gradient.extent(0))
    return std::nullopt;
  return sparse;
}

RowSparse RowSparse::merged() const { return {rows, RowGroups(rows).sum(values)}; }

Val RowSparse::toDense(const Dims &sizes) const {
  return scatterRows(full(values.builder(), sizes, 0, values.dtype()), rows, values);
}

} // namespace gradus
