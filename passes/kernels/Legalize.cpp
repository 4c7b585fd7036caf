#include "passes/kernels/Legalize.h"

#include "ir/Primitives.h"
#include "ir/ops/training/Collectives.h"
#include "passes/Decompose.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/kernels/EarlyRounding.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/Winograd.h"

namespace gradus {
namespace {

bool isEmpty(const Value *value) { return product(value->type.sizes()) == 0; }

std::optional<Val> avoidEmpty(Val result) {
  const Node &node = *result.value()->node();
  if (!isCompilable(node))
    return std::nullopt;
  if (isEmpty(result.value()))
    return result.builder().constant(Tensor(result.dtype(), result.type().sizes()));
  if (node.primitive() == Primitive::Size)
    return fullLike(result, result.input(0).extent(node.intAttribute("axis")));
  if (llvm::none_of(node.inputs(), isEmpty))
    return std::nullopt;
  switch (node.primitive()) {
  case Primitive::Concat: {
    Vals parts = valsOf(result.builder(), node.inputs());
    llvm::erase_if(parts, [](Val part) { return isEmpty(part.value()); });
    return concat(parts, node.intAttribute("axis"));
  }
  case Primitive::Scatter: return result.input(0);
  case Primitive::Pad: return fullLike(result, *node.attribute("fill")->scalar());
  case Primitive::Reduce: return fullLike(result, identityOf(combineOf(node), result.dtype()));
  default: return fullLike(result, 0);
  }
}

/// Sorting is done by one routine for each of two types, on keys that lie in memory.
std::optional<Val> widenSortKeys(Val result) {
  const Node &node = *result.value()->node();
  if (result.primitive() != Primitive::Argsort || !isCompilable(node))
    return std::nullopt;
  Val keys = result.input(0);
  DType wide = isFloating(keys.dtype()) ? DType::Double : DType::Long;
  if (keys.primitive() == Primitive::Copy && keys.dtype() == wide)
    return std::nullopt;
  keys = convert(keys, wide);
  if (keys.type().sizes()[node.intAttribute("axis")] == 1)
    return fullLike(result, 0);
  return argsort(result.builder().call("gradus::copy", {keys}), node.intAttribute("axis"),
                 node.intAttribute("descending"));
}

/// What a collective sends lies in its message and nowhere else.
void copyOperand(Node &collective) {
  const Value &sent = *collective.input(0);
  if (sent.primitive() == Primitive::Copy && sent.uses().size() == 1 &&
      &*std::prev(collective.getIterator()) == sent.node())
    return;
  Builder builder(*collective.parent());
  builder.moveBefore(collective);
  collective.setInput(0, builder.call("gradus::copy", {builder[collective.input(0)]}).value());
}

} // namespace

Error decomposeFor(Graph &graph, const Target &target) {
  return guarded([&] {
    throwIf(useWinograd(graph, target));
    rewrite(graph.body(), {[](Builder &builder, Node &node) {
              return isTransform(node) ? std::nullopt : expandFunction(builder, node);
            }});
    throwIf(simplify(graph));
    roundEarly(graph);
  });
}

void legalize(Graph &graph) {
  rewrite(graph.body(), {inlineTask, avoidEmpty, widenSortKeys});
  graph.body().walk([](Node &node) {
    if (node.primitive() == Primitive::Check && isCompilable(node))
      node.output()->replaceAllUsesWith(node.input(0));
    if (isCollective(node) && isCompilable(node))
      copyOperand(node);
  });
  removeDeadCode(graph.body());
}

} // namespace gradus
