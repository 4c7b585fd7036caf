#include "passes/kernels/StageBuilder.h"

#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace gradus {

Stage StageBuilder::build(const Node &kernel, LayoutLookup layoutOf, function_ref<void(StageBuilder &)> describe) {
  for (Splits splits;;) {
    StageBuilder builder(kernel, layoutOf, splits);
    describe(builder);
    if (!builder.refineSplits())
      return std::move(builder.stage);
  }
}

/// Splits one loop so that a quotient of it becomes a variable: `i / 4`, with `i = 4 * j + k`, is `j`.
bool StageBuilder::refineSplits() {
  // Quotients that cancelled, as those of a reshape of contiguous memory do, are no reason to split or keep apart.
  std::vector<bool> isUsed(stage.atoms.size());
  auto mark = [&](const Index &index) {
    for (Index::Term term : index.terms())
      isUsed[term.atom] = true;
  };
  for (const Expr &expr : stage.exprs)
    mark(expr.index);
  for (const Store &store : stage.stores)
    mark(store.index);
  for (size_t atom = stage.atoms.size(); atom--;)
    if (isUsed[atom])
      mark(stage.atoms[atom].dividend);
    else
      stage.atoms[atom].dividend = 0;

  for (const Atom &atom : stage.atoms)
    for (auto [variable, factor] : atom.dividend.terms()) {
      int64_t period = atom.divisor / std::gcd(atom.divisor, factor);
      if (stage.atoms[variable].kind != Atom::Variable || stage.extent(variable) <= period ||
          stage.extent(variable) % period)
        continue;
      auto [axis, position] = origins[variable];
      splits[axis][position] /= period;
      splits[axis].insert(splits[axis].begin() + position + 1, period);
      return true;
    }
  return false;
}

Indices StageBuilder::loops(ArrayRef<int64_t> sizes, SmallVector<int> &list) {
  Indices all;
  for (int64_t size : sizes) {
    if (nextAxis == splits.size())
      splits.push_back(size == 1 ? Ints() : Ints{size});
    Index index;
    for (auto [position, extent] : llvm::enumerate(splits[nextAxis])) {
      int variable = stage.atoms.size();
      if (only(variable) == Accumulated)
        throw Diagnostic(body.parent()->location, "this operation has more than 2^62 steps");
      stage.atoms.push_back({.range = {0, extent - 1}, .variables = only(variable)});
      origins.emplace_back(nextAxis, position);
      list.push_back(variable);
      index = index * extent + Index::of(variable);
    }
    all.push_back(index);
    ++nextAxis;
  }
  return all;
}

int StageBuilder::add(Expr expr) {
  expr.variables |= stage.variablesOf(expr.index);
  for (int operand : expr.operands)
    expr.variables |= stage.exprs[operand].variables;
  auto same = llvm::find_if(stage.exprs, [&](const Expr &other) {
    return other.kind == expr.kind && other.primitive == expr.primitive && other.dtype == expr.dtype &&
           other.operands == expr.operands && other.source == expr.source && other.index == expr.index &&
           other.limit == expr.limit && other.value == expr.value;
  });
  if (same != stage.exprs.end())
    return same - stage.exprs.begin();
  stage.exprs.push_back(std::move(expr));
  return stage.exprs.size() - 1;
}

int StageBuilder::constant(Scalar value, DType dtype) { return add({.dtype = dtype, .value = value.to(dtype)}); }

int StageBuilder::apply(Primitive primitive, DType dtype, ArrayRef<int> operands) {
  return add({.kind = Expr::Apply, .dtype = dtype, .primitive = primitive, .operands = SmallVector<int, 3>(operands)});
}

int StageBuilder::convert(int expr, DType dtype) {
  const Expr &own = stage.exprs[expr];
  // Views may have kept `simplify` from seeing that a value is widened and then narrowed again.
  if (own.primitive == Primitive::Convert && isLowPrecision(dtype) && own.dtype == DType::Float &&
      stage.exprs[own.operands[0]].dtype == dtype)
    return own.operands[0];
  return own.dtype == dtype ? expr : apply(Primitive::Convert, dtype, {expr});
}

/// The conjunction of masks, where -1 always holds.
int StageBuilder::both(int a, int b) {
  return a < 0 || b < 0 ? std::max(a, b) : apply(Primitive::And, DType::Bool, {a, b});
}

int StageBuilder::inside(const Index &index, int64_t limit) {
  Interval range = stage.rangeOf(index);
  if (range.low >= 0 && range.high < limit)
    return -1;
  return add({.kind = Expr::Inside, .dtype = DType::Bool, .index = index, .limit = limit});
}

Index StageBuilder::data(int source, Interval range) {
  auto same = llvm::find_if(stage.atoms, [&](const Atom &atom) {
    return atom.source == source && atom.range.low == range.low && atom.range.high == range.high;
  });
  if (same != stage.atoms.end())
    return Index::of(same - stage.atoms.begin());
  stage.atoms.push_back(
      {.kind = Atom::Data, .range = range, .variables = stage.exprs[source].variables, .source = source});
  return Index::of(stage.atoms.size() - 1);
}

Index StageBuilder::quotient(const Index &dividend, int64_t divisor) {
  Index whole, rest = dividend.constant;
  for (auto [atom, factor] : dividend.terms())
    factor % divisor ? rest = rest + Index::of(atom) *factor : whole = whole + Index::of(atom) * (factor / divisor);
  // From here the rest is never negative, so that an unsigned division computes it.
  whole.constant = llvm::divideFloorSigned(stage.rangeOf(rest).low, divisor);
  rest = rest - Index(whole.constant) * divisor;
  int64_t highest = stage.rangeOf(rest).high / divisor;
  if (highest == 0)
    return whole;
  // The terms that stay below a common factor of the others and the divisor never reach the quotient.
  for (Index::Term lowest : rest.terms()) {
    int64_t common = std::gcd(divisor, lowest.factor);
    Index reduced, small = rest.constant;
    for (auto [atom, factor] : rest.terms())
      factor % common ? small = small + Index::of(atom) *factor
                      : reduced = reduced + Index::of(atom) * (factor / common);
    if (Interval range = stage.rangeOf(small); common > 1 && range.low >= 0 && range.high < common)
      return whole + quotient(reduced, divisor / common);
  }
  auto same =
      llvm::find_if(stage.atoms, [&](const Atom &atom) { return atom.divisor == divisor && atom.dividend == rest; });
  if (same != stage.atoms.end())
    return whole + Index::of(same - stage.atoms.begin());
  stage.atoms.push_back({Atom::Quotient, {0, highest}, stage.variablesOf(rest), rest, divisor});
  return whole + Index::of(stage.atoms.size() - 1);
}

Indices StageBuilder::reshaped(const Indices &at, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  // Each group of axes with the same element count is done alone. An index that a mask keeps out of range thus stays
  // within its own axis, and does not carry into the next.
  Indices result(to.size());
  for (size_t source = 0, target = 0; source < from.size() && target < to.size();) {
    if (from[source] == 1 || to[target] == 1) {
      from[source] == 1 ? ++source : ++target;
      continue;
    }
    size_t first = target;
    Index linear = at[source];
    int64_t have = from[source++], want = to[target++];
    while (have != want) {
      if (have > want) {
        want *= to[target++];
      } else {
        linear = linear * from[source] + at[source];
        have *= from[source++];
      }
    }
    Index outer;
    for (size_t axis = first; axis < target; ++axis) {
      want /= to[axis];
      Index upToHere = quotient(linear, want);
      result[axis] = upToHere - outer * to[axis];
      outer = upToHere;
    }
  }
  return result;
}

Index StageBuilder::offsetOf(const Value &value, const Indices &at) {
  Layout layout = layoutOf(value);
  ArrayRef<int64_t> sizes = value.type.sizes();
  Index offset = layout.offset;
  for (auto [axis, index, size, stride] : llvm::enumerate(at, sizes, layout.strides)) {
    if (size == 1)
      continue;
    offset = offset + index * stride;
    if (layout.block && axis == layout.blockAxis)
      offset = offset + quotient(index, layout.block) * (layout.blockStride - layout.block * stride);
  }
  return offset;
}

void StageBuilder::findOvershoot(Expr &load, const Value &value, const Indices &at) const {
  Layout layout = layoutOf(value);
  // A quotient that two axes share cancels in the offset, which then never has the range that each axis seems to.
  auto isShared = [&](Index::Term term) {
    return llvm::count_if(at, [&](const Index &index) { return index.factorOf(term.atom) != 0; }) > 1;
  };
  for (auto [index, size, stride] : llvm::zip(at, value.type.sizes(), layout.strides)) {
    Interval range = stage.rangeOf(index);
    if (size == 1 || layout.block || (range.low >= 0 && range.high < size) || llvm::any_of(index.terms(), isShared))
      continue;
    load.overshoot.low = (Index(std::max<int64_t>(-range.low, 0)) * stride + load.overshoot.low).constant;
    load.overshoot.high = (Index(std::max<int64_t>(range.high - size + 1, 0)) * stride + load.overshoot.high).constant;
    load.straying |= stage.variablesOf(index);
  }
}

int StageBuilder::slotFor(const Value &value, Index &offset, bool isWritten) {
  auto *slot = llvm::find_if(stage.slots, [&](const Slot &other) { return other.value == &value; });
  if (slot == stage.slots.end()) {
    int64_t span = layoutOf(value).span(value.type.sizes());

    slot = &stage.slots.emplace_back(Slot{&value, value.type.dtype(), span, offset.constant, isWritten});
  }
  offset.constant -= slot->offset;
  return slot - stage.slots.begin();
}

int StageBuilder::load(const Value &value, const Indices &at, int mask) {
  Expr expr{.kind = Expr::Load, .dtype = value.type.dtype()};
  expr.index = offsetOf(value, at);
  if (mask >= 0)
    findOvershoot(expr, value, at);
  expr.source = slotFor(value, expr.index, false);
  // What is broadcast along the padded axes is safe to read anywhere, and so can leave the loops.
  bool isInside = llvm::all_of_zip(at, value.type.sizes(), [&](const Index &index, int64_t size) {
    return size == 1 || (stage.rangeOf(index).low >= 0 && stage.rangeOf(index).high < size);
  });
  if (mask >= 0 && !isInside)
    expr.operands.push_back(mask);
  return add(std::move(expr));
}

void StageBuilder::store(const Value &output, const Indices &at, int expr) {
  Index offset = offsetOf(output, at);
  int slot = slotFor(output, offset, true);
  stage.stores.push_back({slot, offset, expr});
}

int StageBuilder::accumulate(const Value &value, Accumulator accumulator) {
  if (const Expr &term = stage.exprs[accumulator.term]; stage.kind == Stage::Reduce && !stage.transform &&
                                                        accumulator.combine == Combine::Add && accumulator.factor < 0 &&
                                                        term.primitive == Primitive::Mul &&
                                                        term.dtype == accumulator.dtype && isFloating(term.dtype)) {
    accumulator.factor = term.operands[1];
    accumulator.term = term.operands[0];
  }
  int source = stage.accumulators.size();
  stage.accumulators.push_back(accumulator);
  Variables loops = 0;
  for (int variable : llvm::concat<int>(stage.rows, stage.unrolled))
    loops |= only(variable);
  int total =
      add({.kind = Expr::Accumulator, .dtype = accumulator.dtype, .source = source, .variables = loops | Accumulated});
  return accumulated[&value] = convert(total, value.type.dtype());
}

/// Where `count` elements, a slice's or a pad's, start within `size`.
Index StageBuilder::start(const Node &node, int64_t count, int64_t size) {
  if (!node.attribute("start")->isNone())
    return node.intAttribute("start");
  int64_t reach = (count - 1) * node.intAttribute("step");
  return data(element(*node.input(1), {}), {std::max<int64_t>(-reach, 0), size - 1 - std::max<int64_t>(reach, 0)});
}

int StageBuilder::padded(const Node &pad, Indices at, int mask) {
  const Value &x = *pad.input(0);
  int64_t axis = pad.intAttribute("axis"), step = pad.intAttribute("step"), count = x.type.sizes()[axis];
  Index distance = (at[axis] - start(pad, count, pad.output()->type.sizes()[axis])) * (step < 0 ? -1 : 1);
  at[axis] = quotient(distance, std::abs(step));
  int onGrid = inside(distance - at[axis] * std::abs(step), 1);
  int present = both(onGrid, inside(at[axis], count));
  int value = element(x, at, both(mask, present));
  const Expr *load = stage.loadUnder(value);
  bool isZeroOutside =
      load && !load->operands.empty() && *pad.attribute("fill")->scalar() == Scalar(0).to(x.type.dtype());
  if (present < 0 || isZeroOutside)
    return value;
  return apply(Primitive::Select, x.type.dtype(),
               {present, value, constant(*pad.attribute("fill")->scalar(), x.type.dtype())});
}

int StageBuilder::compute(const Node &node, Indices at, int mask) {
  const Type &type = node.output()->type;
  if (node.primitive() == Primitive::Constant)
    return constant(node.output()->constantTensor()->get(0), type.dtype());
  if (node.primitive() == Primitive::Iota)
    return add({.kind = Expr::Position, .dtype = DType::Long, .index = at[0]});
  const Value &x = *node.input(0);
  int64_t axis = node.attribute("axis") ? node.intAttribute("axis") : 0;
  switch (node.primitive()) {
  case Primitive::Copy: break;
  case Primitive::Reshape: at = reshaped(at, type.sizes(), x.type.sizes()); break;
  case Primitive::Permute: {
    Indices original = at;
    for (auto [position, source] : llvm::enumerate(node.intsAttribute("order")))
      at[source] = original[position];
    break;
  }
  case Primitive::Expand:
    for (auto [index, size] : llvm::zip(at, x.type.sizes()))
      index = size == 1 ? 0 : index;
    break;
  case Primitive::Slice:
    at[axis] = start(node, type.sizes()[axis], x.type.sizes()[axis]) + at[axis] * node.intAttribute("step");
    break;
  case Primitive::Window:
    at[axis] = at[axis] * node.intAttribute("step") + at.back() * node.intAttribute("dilation");
    at.pop_back();
    break;
  case Primitive::Gather: at[axis] = data(element(*node.input(1), at, mask), {0, x.type.sizes()[axis] - 1}); break;
  case Primitive::Pad: return padded(node, at, mask);
  case Primitive::Convert: return convert(element(x, at, mask), type.dtype());
  default: {
    SmallVector<int, 3> operands;
    for (const Value *input : node.inputs())
      operands.push_back(element(*input, at, mask));
    return apply(node.primitive(), type.dtype(), operands);
  }
  }
  return element(x, at, mask);
}

int StageBuilder::element(const Value &value, const Indices &at, int mask) {
  if (auto found = accumulated.find(&value); found != accumulated.end())
    return found->second;
  for (const Known &entry : known[&value])
    if (entry.mask == mask && entry.at == at)
      return entry.expr;
  int expr = value.block() == &body ? compute(*value.node(), at, mask) : load(value, at, mask);
  known[&value].push_back({at, mask, expr});
  return expr;
}

} // namespace gradus
