#include "passes/Decompose.h"

#include "ir/Operator.h"
#include "ir/ops/training/Collectives.h"
#include "passes/Rewrite.h"

namespace gradus {

std::optional<Vals> expandFunction(Builder &builder, Node &node) {
  if (!node.op() || node.op()->kind != Operator::Kind::Function || isCollective(node))
    return std::nullopt;
  return node.op()->body(builder, builder.argumentsOf(node)).vals();
}

Error decompose(Graph &graph) { return rewrite(graph, {expandFunction}); }

std::optional<Vals> inlineTask(Builder &builder, Node &node) {
  if (node.primitive() == Primitive::Task)
    return inlineBlock(builder, *node.blocks()[0]);
  return node.primitive() == Primitive::Wait ? std::optional(Vals{builder[node.input(0)]}) : std::nullopt;
}

} // namespace gradus
