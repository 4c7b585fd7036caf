#include "passes/simplify/Rules.h"

namespace gradus::simplification {
namespace {

bool isAll(Val x, double value) {
  std::optional<Scalar> splat = splatOf(x);
  return splat && splat->toDouble() == value;
}

/// Adding 0 turns -0 into 0, which only these can tell apart by more than a sign.
bool seesSignOfZero(const Use &use) {
  Primitive user = use.user->primitive();
  return (user == Primitive::Div && use.index == 1) || user == Primitive::Atan2 || user == Primitive::Pow;
}

std::optional<Val> otherThan(Val y, double identity) {
  if (isAll(y.input(1), identity))
    return y.input(0);
  return isAll(y.input(0), identity) ? std::optional(y.input(1)) : std::nullopt;
}

std::optional<Val> firstIf(Val y, bool condition) { return condition ? std::optional(y.input(0)) : std::nullopt; }

std::optional<Val> foldLogic(Val y) {
  double identity = y.primitive() == Primitive::And;
  if (y.input(0).value() == y.input(1).value() || isAll(y.input(0), 1 - identity))
    return y.input(0);
  return isAll(y.input(1), 1 - identity) ? y.input(1) : otherThan(y, identity);
}

std::optional<Val> foldSelect(Val y) {
  if (y.input(1).value() == y.input(2).value())
    return y.input(1);
  std::optional<Scalar> condition = splatOf(y.input(0));
  return condition ? std::optional(y.input(condition->toBool() ? 1 : 2)) : std::nullopt;
}

} // namespace

std::optional<Val> dropIdentityArithmetic(Val y) {
  // With sizes that the data decide, the node also checks that its operands agree.
  if (!isElementwise(y.primitive()) || !isStatic(*y.value()->node()))
    return std::nullopt;
  switch (y.primitive()) {
  case Primitive::Add: return llvm::any_of(y.value()->uses(), seesSignOfZero) ? std::nullopt : otherThan(y, 0);
  case Primitive::Mul: return otherThan(y, 1);
  case Primitive::Sub: return firstIf(y, isAll(y.input(1), 0));
  case Primitive::Div:
  case Primitive::Pow: return firstIf(y, isAll(y.input(1), 1));
  case Primitive::Convert: return firstIf(y, y.input(0).dtype() == y.dtype());
  case Primitive::Neg: return y.input(0).primitive() == Primitive::Neg ? firstIf(y.input(0), true) : std::nullopt;
  case Primitive::And:
  case Primitive::Or: return y.dtype() == DType::Bool ? foldLogic(y) : std::nullopt;
  case Primitive::Select: return foldSelect(y);
  default: return std::nullopt;
  }
}

std::optional<Val> skipWidening(Val y) {
  if (y.primitive() != Primitive::Convert || y.input(0).primitive() != Primitive::Convert)
    return std::nullopt;
  Val wide = y.input(0), x = wide.input(0);
  // An integer that does not fit wraps, and the same number as a float need not.
  bool mayWrapOtherwise = isInteger(x.dtype()) && isFloating(wide.dtype()) && !holdsExactly(y.dtype(), x.dtype());
  if (!holdsExactly(wide.dtype(), x.dtype()) || mayWrapOtherwise)
    return std::nullopt;
  return convert(x, y.dtype());
}

std::optional<Val> squareByProduct(Val y) {
  if (y.primitive() != Primitive::Pow || !isAll(y.input(1), 2) || !isStatic(*y.value()->node()))
    return std::nullopt;
  return y.input(0) * y.input(0);
}

/// Along an axis that every operand only repeats, computes one element and repeats that. A copy is there to put
/// them all in memory.
std::optional<Val> expandAfterwards(Val y) {
  const Node &node = *y.value()->node();
  if (!isElementwise(y.primitive()) || y.primitive() == Primitive::Copy || !isStatic(node) ||
      product(y.type().sizes()) == 0)
    return std::nullopt;
  Vals sources;
  for (Value *input : node.inputs()) {
    if (input->primitive() != Primitive::Expand || !isStatic(*input->node()) || input->type.sizes() != y.type().sizes())
      return std::nullopt;
    sources.push_back(y.builder()[input->node()->input(0)]);
  }
  Dims sizes = broadcastSizes(sources);
  if (sizes == y.sizes())
    return std::nullopt;
  for (Val &source : sources)
    source = broadcastTo(source, sizes);
  Arg small = y.builder().apply(*node.op(), y.builder().argumentsOf(*node.op(), node, sources));
  return broadcastTo(*small.val(), y.sizes());
}

/// Equal rows, such as those of a recurrent layer's first state, are multiplied once.
std::optional<Val> multiplyOneRow(Val y) {
  const Node &node = *y.value()->node();
  if (y.primitive() != Primitive::Contract || !isStatic(node) || product(y.type().sizes()) == 0)
    return std::nullopt;
  Ints axes = node.intsAttribute("axes");
  for (int side : {0, 1}) {
    Val x = y.input(side), other = y.input(1 - side);
    if (x.primitive() != Primitive::Expand || !isStatic(*x.value()->node()))
      continue;
    Dims sizes = x.sizes();
    for (int64_t axis : range(x.rank()))
      if (x.input(0).extent(axis) == 1 && other.extent(axis) == 1 && !llvm::is_contained(axes, axis))
        sizes[axis] = 1;
    if (sizes == x.sizes())
      continue;
    x = broadcastTo(x.input(0), sizes);
    return broadcastTo(side ? contract(other, x, axes) : contract(x, other, axes), y.sizes());
  }
  return std::nullopt;
}

} // namespace gradus::simplification
