#include "passes/ranks/ShareBatch.h"

#include "ir/ops/training/Collectives.h"
#include "passes/Decompose.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/ranks/Partitioner.h"
#include "passes/ranks/Split.h"

namespace gradus {
namespace {

/// Leaves markers, the functions that libraries take, and primitives.
std::optional<Vals> expandForSharing(Builder &builder, Node &node) {
  if (isCollective(node))
    throw Diagnostic(node.location, "this graph is shared out among ranks already");
  if (node.primitive() == Primitive::Kernel)
    return inlineBlock(builder, *node.blocks()[0]);
  return node.outputs().empty() || hasSplitRules(node) ? std::nullopt : expandFunction(builder, node);
}

/// Moves what no collective needs to the end, so that the backward pass does not wait for the gradients' sums.
void postponeReaders(Block &body) {
  llvm::DenseSet<const Node *> needed;
  std::vector<Node *> rest;
  for (Node &node : llvm::reverse(body.nodes())) {
    bool isNeeded = needed.contains(&node) || isCollective(node);
    for (const Block *block : node.blocks())
      block->walk([&](const Node &inner) { isNeeded |= isCollective(inner); });
    if (!isNeeded)
      rest.push_back(&node);
    else
      for (const Value *input : node.capturedValues())
        needed.insert(input->node());
  }
  for (Node *node : llvm::reverse(rest))
    node->moveTo(body);
}

} // namespace

Error shareBatch(Graph &graph, const SharingOptions &options) {
  return guarded([&] {
    if (options.ranks == 1)
      return;
    // In tasks, ranks could not agree on an order.
    rewrite(graph.body(), {inlineTask, expandForSharing});
    throwIf(simplify(graph));
    graph.setBody(partition(graph.body(), options));
    throwIf(simplify(graph));
    postponeReaders(graph.body());
  });
}

} // namespace gradus
