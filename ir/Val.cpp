#include "ir/Val.h"

#include "ir/Evaluate.h"
#include "ir/Operator.h"
#include "ir/Primitives.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {
namespace {

/// Computes a value from the constants above it, giving up where that would take more than a moment.
class ConeEvaluator {
public:
  ~ConeEvaluator() {
    while (!expansions.empty())
      expansions.pop_back();
  }

  Tensor valueOf(Value *value) {
    if (const Tensor *constant = value->constantTensor())
      return *constant;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Node *node = value->node();
    if (!node || !node->op() || node->primitive() > Primitive::Contract || --nodesLeft < 0 ||
        (value->type.isStatic() && product(value->type.sizes()) > MaxFoldedElements))
      return {};
    SmallVector<Tensor> operands;
    for (Value *input : node->inputs())
      if (!operands.emplace_back(valueOf(input)))
        return {};
    Tensor result = node->primitive() == Primitive::None ? valueOf(expand(*value)) : evaluate(*node, operands);
    return known[value] = result;
  }

private:
  static constexpr int64_t MaxFoldedElements = 1 << 16;

  Value *expand(const Value &value) {
    Builder builder(*expansions.emplace_back(std::make_unique<Block>(value.block()->graph())));
    return value.node()->op()->body(builder, builder.argumentsOf(*value.node())).vals()[value.index()].value();
  }

  int nodesLeft = 512;
  llvm::DenseMap<Value *, Tensor> known;
  std::vector<std::unique_ptr<Block>> expansions;
};

/// The earliest statement of a run-time size, so that sizes that must be equal are mostly the same value.
Dim dynamicSize(Val x, int64_t axis) {
  while (isElementwise(x.primitive()))
    x = x.input(0);
  const Node *node = x.value()->node();
  auto along = [&] { return node->intAttribute("axis") == axis; };
  switch (x.primitive()) {
  case Primitive::Permute: return x.input(0).size(node->intsAttribute("order")[axis]);
  case Primitive::Reshape:
  case Primitive::Expand: return Dim(x.input(1 + llvm::count(x.type().sizes().take_front(axis), Dynamic)));
  case Primitive::Iota: return Dim(x.input(0));
  case Primitive::Slice:
  case Primitive::Pad: return along() ? Dim(x.input(node->inputs().size() - 1)) : x.input(0).size(axis);
  case Primitive::Gather: return x.input(1).size(axis);
  case Primitive::Scatter:
  case Primitive::Reduce:
  case Primitive::Scan:
  case Primitive::Argsort: return x.input(0).size(axis);
  case Primitive::Contract: return x.input(x.input(0).type().sizes()[axis] == Dynamic ? 0 : 1).size(axis);
  default: return Dim(x.builder().call("gradus::size", {x, axis}));
  }
}

template <class Checked> Dim arithmetic(const Dim &a, const Dim &b, Primitive primitive, Checked overflows) {
  if (!a.isStatic() || !b.isStatic())
    return Dim(elementwise(primitive, {a, b}));
  int64_t result = 0;
  if (overflows(a.constant(), b.constant(), result))
    throw Diagnostic({}, gradus::format("a size computed from {0} and {1} is out of range", a, b));
  return result;
}

} // namespace

int64_t Val::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank())
    fail(*this, "{0} has {1} dimensions, so it has no dimension {2}", *this, rank(), axis);
  return axis < 0 ? axis + rank() : axis;
}

Dim Val::size(int64_t index) const {
  int64_t size = type().sizes()[axis(index)];
  return size == Dynamic ? dynamicSize(*this, axis(index)) : Dim(size);
}

Dims Val::sizes() const {
  Dims all;
  for (int64_t index = 0; index < rank(); ++index)
    all.push_back(size(index));
  return all;
}

Dim Val::numel() const { return product(sizes()); }

int64_t Val::extent(int64_t index) const {
  int64_t size = type().sizes()[axis(index)];
  if (size == Dynamic)
    fail(*this, "dimension {0} of {1} depends on the data, but must be known before the graph runs", index, *this);
  return size;
}

Ints Val::extents() const {
  return llvm::to_vector<6>(llvm::map_range(range(rank()), [&](int64_t index) { return extent(index); }));
}

std::optional<Scalar> Val::splat() const {
  Value *source = ssa;
  while (isView(source->primitive()))
    source = source->node()->input(0);
  const Tensor *constant = source->constantTensor();
  return constant && constant->numel() == 1 ? std::optional(constant->get(0)) : std::nullopt;
}

std::optional<Tensor> Val::evaluate() const {
  try {
    Tensor result = ConeEvaluator().valueOf(ssa);
    return result ? std::optional(result) : std::nullopt;
  } catch (const Diagnostic &) {
    // The node may be in a branch that is never taken, so it fails only if it runs.
    return std::nullopt;
  }
}

Dim::Dim(Val value) {
  if (isFloating(value.dtype()))
    fail(value, "{0} is {1}, but a size or an index must be an integer", value, value.dtype());
  value = convert(reshape(value, {}), DType::Long);
  if (std::optional<Tensor> known = value.evaluate())
    fixed = known->get(0).toInt();
  else
    varying = value.asNumber();
}

int64_t Dim::constant() const {
  if (varying)
    fail(varying, "a size or an index depends on the data, but here it must be known before the graph runs");
  return fixed;
}

Val Dim::toVal(Builder &builder) const { return varying ? varying : builder.number(fixed); }

bool operator==(const Dim &a, const Dim &b) {
  if (a.isStatic() || b.isStatic())
    return a.isStatic() && b.isStatic() && a.fixed == b.fixed;
  const Node *left = a.varying.value()->node(), *right = b.varying.value()->node();
  return a.varying.value() == b.varying.value() ||
         (a.varying.primitive() == Primitive::Size && b.varying.primitive() == Primitive::Size &&
          left->inputs() == right->inputs() && left->attributes == right->attributes);
}

Dim operator+(const Dim &a, const Dim &b) {
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  return arithmetic(a, b, Primitive::Add,
                    [](int64_t x, int64_t y, int64_t &r) { return __builtin_add_overflow(x, y, &r); });
}

Dim operator-(const Dim &a, const Dim &b) {
  if (b == 0)
    return a;
  return arithmetic(a, b, Primitive::Sub,
                    [](int64_t x, int64_t y, int64_t &r) { return __builtin_sub_overflow(x, y, &r); });
}

Dim operator*(const Dim &a, const Dim &b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  return arithmetic(a, b, Primitive::Mul,
                    [](int64_t x, int64_t y, int64_t &r) { return __builtin_mul_overflow(x, y, &r); });
}

Dim operator/(const Dim &a, const Dim &b) {
  if (b == 1)
    return a;
  return arithmetic(a, b, Primitive::Div, [](int64_t x, int64_t y, int64_t &quotient) {
    bool undefined = y == 0 || (y == -1 && x == INT64_MIN);
    quotient = undefined ? 0 : x / y;
    return undefined;
  });
}

Dim minimum(const Dim &a, const Dim &b) {
  return a == b ? a : a.isStatic() && b.isStatic() ? Dim(std::min(a.constant(), b.constant())) : Dim(min(a, b));
}

Dim maximum(const Dim &a, const Dim &b) {
  return a == b ? a : a.isStatic() && b.isStatic() ? Dim(std::max(a.constant(), b.constant())) : Dim(max(a, b));
}

Dim product(const Dims &sizes) {
  Dim count = 1;
  for (const Dim &size : sizes)
    count = count * size;
  return count;
}

Dims toDims(ArrayRef<int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

raw_ostream &operator<<(raw_ostream &out, const Val &value) {
  if (!value)
    return out << "None";
  return value.value()->name.empty() ? out << value.type() : out << '%' << value.value()->name;
}

raw_ostream &operator<<(raw_ostream &out, const Dim &dim) {
  return dim.isStatic() ? out << dim.constant() : out << '*';
}

std::string toString(const Dims &sizes) {
  return gradus::format("[{0}]", llvm::make_range(sizes.begin(), sizes.end()));
}

} // namespace gradus
