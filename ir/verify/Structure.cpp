#include "ir/verify/Checks.h"

#include "llvm/ADT/StringSwitch.h"

namespace gradus {
namespace {

using Kind = Type::Kind;
using Sequence = Literal::Sequence;

constexpr size_t Any = -1;

void checkCount(const Node &node, StringRef what, size_t found, size_t wanted) {
  if (wanted != Any && found != wanted)
    reject(node, "expected {0} {1}{2}, found {3}", wanted, what, wanted == 1 ? "" : "s", found);
}

void checkCounts(const Node &node, size_t inputs, size_t outputs, size_t blocks) {
  checkCount(node, "input", node.inputs().size(), inputs);
  checkCount(node, "output", node.outputs().size(), outputs);
  checkCount(node, "block", node.blocks().size(), blocks);
}

// Constants

bool fits(const Literal &literal, const Type &type);

bool fitsSequence(const Sequence &sequence, const Type &type) {
  ArrayRef<Type> elements = type.elements();
  bool isTuple = type.is(Kind::Tuple) || type.is(Kind::NamedTuple);
  if (sequence.kind == Sequence::Tuple ? !isTuple || elements.size() != sequence.items.size()
                                       : !type.is(sequence.kind == Sequence::List ? Kind::List : Kind::Dict))
    return false;
  for (auto [index, item] : llvm::enumerate(sequence.items))
    if (!fits(item, elements[index % elements.size()]))
      return false;
  return true;
}

bool fitsTensor(const Tensor &tensor, const TensorInfo &info) {
  auto agree = [](int64_t declared, int64_t size) { return declared == Dynamic || declared == size; };
  return info.dtype.value_or(tensor.dtype()) == tensor.dtype() &&
         (!info.sizes ||
          std::equal(info.sizes->begin(), info.sizes->end(), tensor.sizes().begin(), tensor.sizes().end(), agree));
}

bool fitsOpaque(StringRef text, const Type &type) {
  if (type.is(Kind::Tensor))
    return text.starts_with("<") || text.ends_with("}") || text.ends_with("]");
  if (type.is(Kind::Complex) || type.is(Kind::Scalar))
    return text.ends_with("j");
  return llvm::is_contained({Kind::Enum, Kind::Class, Kind::Device, Kind::Generator, Kind::Function}, type.kind());
}

bool fits(const Literal &literal, const Type &type) {
  if (type.is(Kind::Any) || (literal.isNone() && (type.is(Kind::None) || type.is(Kind::Optional))))
    return true;
  if (type.is(Kind::Optional) || type.is(Kind::Union))
    return llvm::any_of(type.elements(), [&](const Type &choice) { return fits(literal, choice); });
  if (const Scalar *scalar = literal.scalar())
    return type.is(Kind::Scalar) || type.is(Kind::Complex) || type.is(Type::number(scalar->dtype()).kind());
  if (const Sequence *sequence = literal.sequence())
    return fitsSequence(*sequence, type);
  if (const Tensor *tensor = literal.tensor())
    return type.is(Kind::Tensor) && fitsTensor(*tensor, type.info());
  if (const Literal::Opaque *opaque = literal.opaque())
    return fitsOpaque(opaque->text, type);
  return literal.string() && (type.is(Kind::Str) || type.is(Kind::Device));
}

std::string describe(const Literal &literal) {
  if (const Scalar *scalar = literal.scalar())
    return gradus::format("the {0} {1}", Type::number(scalar->dtype()), *scalar);
  if (const Tensor *tensor = literal.tensor())
    return gradus::format("a {0}", Type::of(*tensor));
  if (const Literal::Opaque *opaque = literal.opaque())
    return opaque->text;
  return literal.isNone() ? "None" : literal.string() ? "a string" : "this literal";
}

void checkConstant(const Node &node) {
  checkCounts(node, 0, 1, 0);
  const Type &type = node.output()->type;
  const Literal *value = node.attribute("value");
  // Without a value it is None, which traces of old releases also declare as `Tensor`, or it is a function's name.
  if (!value && !fits(Literal(), type) && !type.is(Kind::Tensor) && !type.is(Kind::Function))
    reject(node, "a constant of type {0} needs [value=...]", type);
  if (value && !fits(*value, type))
    reject(node, "{0} is not a value of type {1}", describe(*value), type);
}

// Attributes of modules

void checkNamed(const Node &node) {
  const Literal *name = node.attribute("name");
  if (!name || !name->string())
    reject(node, "needs the attribute's name, as in [name=\"weight\"]");
}

void checkGetAttr(const Node &node) {
  checkCounts(node, 1, 1, 0);
  checkNamed(node);
}

void checkSetAttr(const Node &node) {
  checkCounts(node, 2, 0, 0);
  checkNamed(node);
}

// Control flow

/// Whether `value` surely is not a `wanted`. A bare `Tensor` may be a type that was left out.
bool clashes(const Value &value, const Type &wanted) {
  auto isPlain = [](const Type &type) {
    return llvm::is_contained({Kind::Tensor, Kind::Int, Kind::Float, Kind::Bool, Kind::Str, Kind::List, Kind::Dict},
                              type.kind());
  };
  return value.type.kind() != wanted.kind() && isPlain(value.type) && isPlain(wanted) && value.type != Type();
}

/// A condition or a count: a number, or after `specialize` a tensor.
void checkControl(const Node &user, const Node &owner, const Value &value, Kind wanted, StringRef role) {
  if (!value.type.is(wanted) && !value.type.is(Kind::Tensor))
    failAt(user.location, "{0}: {1} %{2} is {3}, not {4}", owner.kind(), role, value.name, value.type, Type(wanted));
}

/// `from`, which `user` reads, become `to`.
void checkPassedOn(const Node &user, const Node &owner, ArrayRef<Value *> from, ArrayRef<Value *> to) {
  for (auto [source, target] : llvm::zip_equal(from, to))
    if (clashes(*source, target->type))
      failAt(user.location, "{0}: %{1} is {2}, but becomes %{3}, which is {4}", owner.kind(), source->name,
             source->type, target->name, target->type);
}

void checkYields(const Block &block, size_t wanted) {
  if (block.results().size() != wanted) {
    Location location = block.terminator().location ? block.terminator().location : block.parent()->location;
    failAt(location, "{0}: this block yields {1} value{2}, but must yield {3}", block.parent()->kind(),
           block.results().size(), block.results().size() == 1 ? "" : "s", wanted);
  }
}

/// Each block takes nothing and yields the node's outputs.
void checkPlainBlocks(const Node &node) {
  for (const Block *block : node.blocks()) {
    checkCount(node, "block input", block->inputs().size(), 0);
    checkYields(*block, node.outputs().size());
    checkPassedOn(block->terminator(), node, block->results(), node.outputs());
  }
}

void checkIf(const Node &node) {
  checkCounts(node, 1, Any, 2);
  checkControl(node, node, *node.input(0), Kind::Bool, "the condition");
  checkPlainBlocks(node);
}

void checkLoop(const Node &node) {
  size_t carried = node.outputs().size();
  checkCounts(node, Any, Any, 1);
  if (node.inputs().size() != carried + 2)
    reject(node, "expected {0} inputs (the most trips, a condition, and one for each output), found {1}", carried + 2,
           node.inputs().size());
  const Block &body = *node.blocks()[0];
  if (body.inputs().size() != carried + 1)
    reject(node, "expected {0} block inputs (the trip's number, and one for each output), found {1}", carried + 1,
           body.inputs().size());
  checkYields(body, carried + 1);
  checkControl(node, node, *node.input(0), Kind::Int, "the trip count");
  checkControl(node, node, *node.input(1), Kind::Bool, "the condition");
  checkControl(node, node, *body.inputs()[0], Kind::Int, "the trip's number");
  checkControl(body.terminator(), node, *body.results()[0], Kind::Bool, "the next condition");
  checkPassedOn(node, node, node.inputs().drop_front(2), body.inputs().drop_front());
  checkPassedOn(body.terminator(), node, body.results().drop_front(), body.inputs().drop_front());
  checkPassedOn(body.terminator(), node, body.results().drop_front(), node.outputs());
}

void checkFork(const Node &node) {
  // Until PyTorch has lifted it, the body is a block.
  if (!node.subgraph && node.blocks().empty())
    reject(node, "has no body; write prim::fork_0, and 'with prim::fork_0 = graph(...)' after the return");
  if (node.subgraph)
    checkCounts(node, node.subgraph->body().inputs().size(), 1, 0);
}

void checkRegion(const Node &node) {
  checkCounts(node, 0, Any, 1);
  checkPlainBlocks(node);
}

} // namespace

void checkStructure(const Node &node) {
  auto *check = llvm::StringSwitch<void (*)(const Node &)>(node.kind())
                    .Case("prim::Constant", checkConstant)
                    .Case("prim::GetAttr", checkGetAttr)
                    .Case("prim::SetAttr", checkSetAttr)
                    .Case("prim::If", checkIf)
                    .Case("prim::Loop", checkLoop)
                    .Case("prim::fork", checkFork)
                    .Cases("gradus::task", "gradus::kernel", checkRegion)
                    .Default(nullptr);
  if (check)
    check(node);
}

} // namespace gradus
