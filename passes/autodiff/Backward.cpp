#include "passes/autodiff/Backward.h"

#include "ir/Operator.h"
#include "passes/autodiff/Sum.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus::differentiation {
namespace {

/// Whether a zero gradient passes through as zeros, whatever the operands hold. Elsewhere it can meet an infinity.
bool keepsZeros(Primitive primitive) {
  using enum Primitive;
  return isView(primitive) ||
         llvm::is_contained({Neg, Convert, Copy, Add, Sub, Select, Check, Pad, Concat, Gather, Scatter, Wait},
                            primitive);
}

/// Makes a fresh copy part of the backward pass. Gives null for a check, which is erased.
Node *adapt(const Node &original, Node &copy, ValueMap &map) {
  if (copy.primitive() == Primitive::Check) {
    map[original.output()] = copy.input(0);
    copy.output()->replaceAllUsesWith(copy.input(0));
    copy.erase();
    return nullptr;
  }
  copy.scope = backwardScope(copy.parent()->graph(), copy.scope);
  for (auto [from, to] : llvm::zip(original.blocks(), copy.blocks())) {
    auto next = to->nodes().begin();
    for (const Node &inner : from->nodes())
      adapt(inner, *next++, map);
  }
  return &copy;
}

} // namespace

Val Context::either(Val a, Val b) const {
  if (a.value() == yes.value() || b.value() == no.value() || a.value() == b.value())
    return a;
  return b.value() == yes.value() || a.value() == no.value() ? b : a | b;
}

SmallVector<Value *> Context::activeCaptures(const Node &node) const {
  // A loop's initial value need not be read in its body.
  ValueSet readInside;
  for (const Block *block : node.blocks()) {
    readInside.insert(block->results().begin(), block->results().end());
    block->walk([&](const Node &inner) {
      readInside.insert(inner.inputs().begin(), inner.inputs().end());
      for (const Block *nested : inner.blocks())
        readInside.insert(nested->results().begin(), nested->results().end());
    });
  }
  SmallVector<Value *> captures = node.capturedValues();
  llvm::erase_if(captures, [&](Value *value) { return !active.contains(value) || !readInside.contains(value); });
  return captures;
}

void Context::markCopies(const ValueMap &map) {
  // A copy may have the address of an erased value, so each mark is set or cleared. A check may map to its operand.
  for (auto [original, copy] : map) {
    if (active.contains(original))
      active.insert(copy);
    else if (original->primitive() != Primitive::Check)
      active.erase(copy);
  }
}

StringRef backwardScope(Graph &graph, StringRef forwardScope) {
  constexpr StringRef Root = "backward";
  if (forwardScope.split('/').first == Root)
    return forwardScope;
  return forwardScope.empty() ? Root : graph.intern((Root + "/" + forwardScope).str());
}

Val awaited(Val value) {
  return value.primitive() == Primitive::Task ? value.builder().call("gradus::wait", {value}) : value;
}

Node *recompute(Builder &builder, const Node &node, ValueMap &map) {
  return adapt(node, builder.cursor.block->insertCopy(node, map, builder.cursor.before), map);
}

void Backward::add(Value *value, Gradient gradient) {
  if (gradient.value && gradient.reached.value() != context.no.value() && context.active.contains(value))
    contributions[value].push_back(gradient);
}

Gradient Backward::takeSum(Value *value, Gradient initial, DType dtype) {
  auto found = contributions.find(value);
  if (found == contributions.end())
    return initial;
  Vals terms;
  if (initial.value)
    terms.push_back(initial.value);
  Val reached = initial.reached;
  Dims sizes = value->type.isStatic() ? toDims(value->type.sizes()) : awaited(context.builder[value]).sizes();
  for (const Gradient &part : found->second) {
    // A size may be static on one side of a branch or a loop only.
    terms.push_back(reshape(awaited(part.value), sizes));
    reached = context.either(reached, awaited(part.reached));
  }
  contributions.erase(found);
  return {sumTerms(terms, dtype), reached};
}

Gradient Backward::take(Value *value) { return takeSum(value, {Val(), context.no}, value->type.dtype()); }

Gradient Backward::takeOrZeros(Value *value) {
  Gradient gradient = take(value);
  return gradient.value ? gradient : Gradient{fullLike(awaited(context.builder[value]), 0), context.no};
}

Gradient Backward::takeOnto(Gradient total, Value *value) { return takeSum(value, total, total.value.dtype()); }

void Backward::throughOperator(const Node &node, ArrayRef<Gradient> incoming) {
  const Operator &op = *node.op();
  if (op.differentiability == Differentiability::Forbidden)
    fail(context.builder, "the loss depends on {0}, which has no gradient", op.name());
  Vals values;
  Val reached = context.no;
  for (const Gradient &gradient : incoming) {
    values.push_back(gradient.value);
    reached = context.either(reached, gradient.reached);
  }
  if (!op.jointGradientRule && !values[0])
    return;
  SmallVector<bool> wanted;
  for (Value *input : node.inputs())
    wanted.push_back(context.active.contains(input));
  bool needsMask = reached.value() != context.yes.value() && !keepsZeros(node.primitive());
  for (auto [input, gradient] : llvm::zip(node.inputs(), op.gradients(context.builder, node, values, wanted))) {
    if (!gradient)
      continue;
    // Unlike a primitive, a function may broadcast its operands.
    if (op.kind == Operator::Kind::Function && input->type.isStatic() && gradient.type().isStatic() &&
        gradient.rank() >= input->type.rank())
      gradient = sumTo(gradient, toDims(input->type.sizes()));
    add(input, {needsMask ? where(reached, gradient, 0) : gradient, reached});
  }
}

void Backward::sweep(ArrayRef<Node *> nodes) {
  Builder &builder = context.builder;
  llvm::SaveAndRestore saved(builder.cursor);
  for (Node *node : llvm::reverse(nodes)) {
    if (llvm::none_of(node->outputs(), [&](Value *output) { return contributions.contains(output); }))
      continue;
    builder.cursor.location = node->location;
    builder.cursor.scope = backwardScope(node->parent()->graph(), node->scope);
    SmallVector<Gradient, 1> incoming;
    for (Value *output : node->outputs())
      incoming.push_back(take(output));
    switch (node->primitive()) {
    case Primitive::If: throughBranch(*this, *node, incoming); break;
    case Primitive::Loop: throughLoop(*this, *node, incoming); break;
    case Primitive::Task: throughTask(*this, *node, incoming); break;
    default: throughOperator(*node, incoming);
    }
  }
}

void Backward::recomputeAndSweep(const Block &block, const Vals &arguments, ArrayRef<Gradient> ofResults) {
  ValueMap map;
  for (auto [input, argument] : llvm::zip_equal(block.inputs(), arguments))
    map[input] = argument.value();
  std::vector<Node *> copies;
  for (const Node &node : block.nodes())
    if (Node *copy = recompute(context.builder, node, map))
      copies.push_back(copy);
  context.markCopies(map);
  for (auto [result, gradient] : llvm::zip_equal(block.results(), ofResults))
    add(map.contains(result) ? map[result] : result, gradient);
  sweep(copies);
}

} // namespace gradus::differentiation
