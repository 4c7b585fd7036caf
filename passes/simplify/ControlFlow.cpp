#include "passes/Rewrite.h"
#include "passes/simplify/Rules.h"

namespace gradus::simplification {
namespace {

bool forward(Value *from, Value *to) {
  if (from->uses().empty() || from->type.sizes() != to->type.sizes())
    return false;
  from->replaceAllUsesWith(to);
  return true;
}

} // namespace

std::optional<Vals> foldControlFlow(Builder &builder, Node &node) {
  if (node.primitive() == Primitive::If) {
    if (std::optional<Scalar> condition = splatOf(builder[node.input(0)]))
      return inlineBlock(builder, *node.blocks()[condition->toBool() ? 0 : 1]);
  } else if (node.primitive() == Primitive::Loop) {
    std::optional<Scalar> maxTrips = splatOf(builder[node.input(0)]);
    if ((maxTrips && maxTrips->toInt() <= 0) || splatOf(builder[node.input(1)]) == Scalar(false))
      return valsOf(builder, node.inputs().drop_front(2));
  }
  return std::nullopt;
}

bool forwardUnchangedValues(Node &node) {
  bool changed = false;
  for (auto [index, output] : llvm::enumerate(node.outputs())) {
    if (node.primitive() == Primitive::If) {
      if (Value *yielded = node.blocks()[0]->results()[index]; yielded == node.blocks()[1]->results()[index])
        changed |= forward(output, yielded);
    } else if (node.primitive() == Primitive::Loop) {
      const Block &body = *node.blocks()[0];
      Value *initial = node.input(index + 2), *carried = body.inputs()[index + 1], *next = body.results()[index + 1];
      if (next != carried && next != initial)
        continue;
      changed |= forward(carried, initial);
      changed |= forward(output, initial);
    }
  }
  return changed;
}

} // namespace gradus::simplification
