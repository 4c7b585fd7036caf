#include "ir/Operator.h"
#include "passes/simplify/Rules.h"

namespace gradus::simplification {
namespace {

/// The elements that a static slice reads, or that a static pad fills from its operand.
struct Range {
  int64_t axis, start, count, step;

  explicit Range(const Node &node)
      : axis(node.intAttribute("axis")), start(node.intAttribute("start")),
        count((node.primitive() == Primitive::Slice ? node.output() : node.input(0))->type.sizes()[axis]),
        step(count > 1 ? node.intAttribute("step") : 1) {}

  int64_t lowest() const { return std::min(start, start + (count - 1) * step); }
  int64_t highest() const { return std::max(start, start + (count - 1) * step); }
};

const Node &nodeOf(Val x) { return *x.value()->node(); }

bool isStaticNode(Val x, Primitive primitive) { return x.primitive() == primitive && isStatic(nodeOf(x)); }

} // namespace

bool isStatic(const Node &node) {
  bool takesSizes = isView(node.primitive()) || node.primitive() == Primitive::Pad;
  if ((takesSizes && node.inputs().size() > 1) || (node.primitive() == Primitive::Iota && !node.inputs().empty()))
    return false;
  return node.output()->type.isStatic() && llvm::all_of(node.inputs(), [](Value *x) { return x->type.isStatic(); });
}

std::optional<Val> dropIdentityMove(Val y) {
  const Node &node = nodeOf(y);
  if (y.primitive() == Primitive::None || node.inputs().empty() || !isStatic(node))
    return std::nullopt;
  auto keeps = [&](Value *x) { return x->type.sizes() == y.type().sizes(); };
  bool isIdentity = false;
  switch (y.primitive()) {
  case Primitive::Reshape:
  case Primitive::Expand:
  case Primitive::Reduce: isIdentity = true; break;
  case Primitive::Permute: isIdentity = llvm::is_sorted(node.intsAttribute("order")); break;
  case Primitive::Slice:
  case Primitive::Pad: isIdentity = Range(node).step == 1; break;
  case Primitive::Concat:
    // The other operands are empty.
    if (const auto *whole = llvm::find_if(node.inputs(), keeps); whole != node.inputs().end())
      return y.builder()[*whole];
    break;
  default: break;
  }
  return isIdentity && keeps(node.input(0)) ? std::optional(y.input(0)) : std::nullopt;
}

std::optional<Val> shortenIdleStep(Val y) {
  bool isPad = y.primitive() == Primitive::Pad;
  if (!isPad && y.primitive() != Primitive::Slice && y.primitive() != Primitive::Window)
    return std::nullopt;
  const Node &node = nodeOf(y);
  if (!y.type().isStatic() || !y.input(0).type().isStatic() || y.numel() == 0)
    return std::nullopt;
  int64_t length = (isPad ? y : y.input(0)).extent(node.intAttribute("axis"));
  for (auto [position, parameter] : llvm::enumerate(node.op()->schema.arguments)) {
    if (parameter.name != "step" && parameter.name != "dilation")
      continue;
    if (int64_t step = node.intAttribute(parameter.name); step > length || step < -length) {
      Arg::List args = y.builder().argumentsOf(node);
      args[position] = length;
      return *y.builder().apply(*node.op(), args).val();
    }
  }
  return std::nullopt;
}

std::optional<Val> mergeViews(Val y) {
  if (!isView(y.primitive()) || !isStatic(nodeOf(y)) || !isStaticNode(y.input(0), y.primitive()))
    return std::nullopt;
  const Node &outer = nodeOf(y), &inner = nodeOf(y.input(0));
  Val x = y.input(0).input(0);
  switch (y.primitive()) {
  case Primitive::Reshape: return reshape(x, y.sizes());
  case Primitive::Expand: return broadcastTo(x, y.sizes());
  case Primitive::Permute: {
    Ints order = outer.intsAttribute("order"), first = inner.intsAttribute("order");
    for (int64_t &axis : order)
      axis = first[axis];
    return permute(x, order);
  }
  case Primitive::Slice: {
    Range second(outer), first(inner);
    if (first.axis != second.axis || second.count == 0)
      return std::nullopt;
    return slice(x, first.axis, first.start + second.start * first.step, second.count, first.step * second.step);
  }
  default: return std::nullopt;
  }
}

std::optional<Val> slicePad(Val y) {
  if (!isStaticNode(y, Primitive::Slice) || !isStaticNode(y.input(0), Primitive::Pad))
    return std::nullopt;
  Range read(nodeOf(y)), filled(nodeOf(y.input(0)));
  if (read.axis != filled.axis || read.count == 0 || filled.count == 0)
    return std::nullopt;
  if (read.highest() < filled.lowest() || read.lowest() > filled.highest())
    return makeSplat(y.builder(), y.type(), *nodeOf(y.input(0)).attribute("fill")->scalar());
  if (filled.step != 1 || read.lowest() < filled.lowest() || read.highest() > filled.highest())
    return std::nullopt;
  return slice(y.input(0).input(0), read.axis, read.start - filled.start, read.count, read.step);
}

std::optional<Val> SliceConcat::operator()(Val y) {
  if (!isStaticNode(y, Primitive::Slice) || y.input(0).primitive() != Primitive::Concat)
    return std::nullopt;
  const Node &joined = nodeOf(y.input(0));
  Range read(nodeOf(y));
  if (read.axis != joined.intAttribute("axis") || read.count == 0)
    return std::nullopt;
  std::vector<int64_t> &partEnds = ends[&joined];
  if (partEnds.empty())
    for (const Value *part : joined.inputs())
      partEnds.push_back((partEnds.empty() ? 0 : partEnds.back()) + part->type.sizes()[read.axis]);
  size_t index = llvm::upper_bound(partEnds, read.lowest()) - partEnds.begin();
  if (read.highest() >= partEnds[index] || !joined.input(index)->type.isStatic())
    return std::nullopt;
  int64_t start = read.start - (index ? partEnds[index - 1] : 0);
  return slice(y.input(0).input(index), read.axis, start, read.count, read.step);
}

} // namespace gradus::simplification
