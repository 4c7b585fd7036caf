#include "ir/Evaluate.h"
#include "ir/Operator.h"
#include "passes/simplify/Rules.h"

namespace gradus::simplification {
namespace {

/// A larger result is cheaper to compute where it is used than to keep in the graph.
constexpr int64_t MaxFoldedElements = 64;
/// Bounds the work of folding one node.
constexpr int64_t MaxReadElements = 4096;

bool isAtMost(const Type &type, int64_t count) { return type.isStatic() && product(type.sizes()) <= count; }

/// An `iota` or an expanded constant stays as it is, but its users can be folded.
bool isKnown(const Value *value) {
  if (!isAtMost(value->type, MaxReadElements))
    return false;
  if (value->primitive() == Primitive::Expand)
    return isStatic(*value->node()) && value->node()->input(0)->constantTensor();
  return value->constantTensor() || (value->primitive() == Primitive::Iota && isStatic(*value->node()));
}

Tensor compute(const Node &node) {
  SmallVector<Tensor, 3> operands;
  for (const Value *input : node.inputs())
    operands.push_back(compute(*input->node()));
  return evaluate(node, operands);
}

bool isUniform(const Tensor &tensor) {
  ArrayRef<std::byte> bytes(tensor.data(), tensor.byteCount());
  int64_t width = byteSize(tensor.dtype());
  return !bytes.empty() && bytes.drop_front(width) == bytes.drop_back(width);
}

} // namespace

std::optional<Scalar> splatOf(Val x) {
  const Tensor *tensor = (x.primitive() == Primitive::Expand ? x.input(0) : x).value()->constantTensor();
  return tensor && tensor->numel() == 1 ? std::optional(tensor->get(0)) : std::nullopt;
}

Val makeSplat(Builder &builder, const Type &type, Scalar value) {
  return broadcastTo(builder.constant(Tensor::full(type.dtype(), Ints(type.rank(), 1), value)), toDims(type.sizes()));
}

std::optional<Vals> refineSizes(Builder &builder, Node &node) {
  if (!node.op() || !node.blocks().empty() || node.outputs().empty() || isStatic(node))
    return std::nullopt;
  // The node is applied again in a block aside, to see whether more comes out static.
  bool isRefined = false;
  Block aside(node.parent()->graph());
  Builder trial(aside);
  llvm::consumeError(guarded([&] {
    Vals results = trial.apply(*node.op(), trial.argumentsOf(node)).vals();
    isRefined = results[0].value()->node()->inputs().size() < node.inputs().size();
    for (auto [result, output] : llvm::zip_equal(results, node.outputs()))
      isRefined |= result.type().sizes() != output->type.sizes();
  }));
  return isRefined ? std::optional(builder.apply(*node.op(), builder.argumentsOf(node)).vals()) : std::nullopt;
}

std::optional<Val> foldSize(Val y) {
  if (y.primitive() != Primitive::Size)
    return std::nullopt;
  int64_t size = y.input(0).type().sizes()[y.value()->node()->intAttribute("axis")];
  return size == Dynamic ? std::nullopt : std::optional(y.builder().constant(size, DType::Long));
}

std::optional<Val> foldSplatView(Val y) {
  if (!isView(y.primitive()) || y.primitive() == Primitive::Expand || !isStatic(*y.value()->node()))
    return std::nullopt;
  std::optional<Scalar> value = splatOf(y.input(0));
  return value ? std::optional(makeSplat(y.builder(), y.type(), *value)) : std::nullopt;
}

std::optional<Val> foldSmallResult(Val y) {
  const Node &node = *y.value()->node();
  if (y.primitive() == Primitive::None || y.primitive() >= Primitive::Write || y.primitive() == Primitive::Expand ||
      node.inputs().empty() || !isAtMost(y.type(), MaxReadElements) || !llvm::all_of(node.inputs(), isKnown))
    return std::nullopt;
  Tensor result;
  // A node that fails may be in a branch that never runs, so the failure is left to the run.
  if (llvm::errorToBool(guarded([&] { result = compute(node); })))
    return std::nullopt;
  if (isUniform(result))
    return makeSplat(y.builder(), y.type(), result.get(0));
  // Arithmetic on an `iota` costs a kernel nothing, where a constant is a load.
  bool readsIota = llvm::any_of(node.inputs(), [](Value *input) { return input->primitive() == Primitive::Iota; });
  return !readsIota && result.numel() <= MaxFoldedElements ? std::optional(y.builder().constant(result)) : std::nullopt;
}

std::optional<Val> dropTrueCheck(Val y) {
  if (y.primitive() != Primitive::Check || splatOf(y.input(1)) != Scalar(true))
    return std::nullopt;
  return y.input(0);
}

} // namespace gradus::simplification
