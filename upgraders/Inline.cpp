#include "upgraders/Inline.h"

namespace gradus {
namespace {

/// Makes `node` and all inside it part of `original`, in errors too. The body's names could hide the user's.
void attribute(Node &node, const Node &original) {
  node.location = original.location;
  node.scope = original.scope;
  auto anonymize = [](ArrayRef<Value *> values) {
    for (Value *value : values) {
      value->name.clear();
      value->location = {};
    }
  };
  anonymize(node.outputs());
  for (Block *block : node.blocks()) {
    anonymize(block->inputs());
    block->terminator().location = original.location;
    for (Node &inner : block->nodes())
      attribute(inner, original);
  }
}

/// A traced type says whether gradients flow, so it goes to the node that computes the result in each branch.
void giveType(Value &result, const Type &type) {
  result.type = type;
  if (result.node()->kind() != "prim::If")
    return;
  for (Block *block : result.node()->blocks())
    if (Value *yielded = block->results()[result.index()]; yielded->node() && yielded->block() == block)
      giveType(*yielded, type);
}

} // namespace

SmallVector<Value *> inlineBefore(Node &place, const Block &body, ArrayRef<Value *> arguments) {
  Block &block = *place.parent();
  ValueMap map;
  for (auto [input, argument] : llvm::zip_equal(body.inputs(), arguments))
    map[input] = argument;
  for (const Node &inner : body.nodes())
    attribute(block.insertCopy(inner, map, &place == &block.terminator() ? nullptr : &place), place);
  return llvm::to_vector(llvm::map_range(body.results(), [&](const Value *result) { return map.lookup(result); }));
}

void replaceOutputs(Node &node, ArrayRef<Value *> results) {
  for (auto [output, result] : llvm::zip_equal(node.outputs(), results)) {
    if (!llvm::is_contained(node.inputs(), result)) {
      result->name = output->name;
      result->location = output->location;
      if (result->type.is(Type::Kind::Tensor) && output->type.is(Type::Kind::Tensor))
        giveType(*result, output->type);
    }
    output->replaceAllUsesWith(result);
  }
}

} // namespace gradus
