#include "passes/Shrink.h"

#include "ir/Verifier.h"

namespace gradus {
namespace {

bool isTensor(const Value *value) { return value->type.is(Type::Kind::Tensor); }

bool isUsed(const Node &node) {
  return llvm::any_of(node.outputs(), [](const Value *output) { return !output->uses().empty(); });
}

/// What may write to its operands or hold something that does, and so matters with no result in use.
bool mayHaveEffect(const Node &node) {
  return node.kind().ends_with("_") || node.outputs().empty() || !node.blocks().empty() ||
         node.kind() == "aten::append";
}

void removeUnused(Block &block) {
  for (Node &node : llvm::make_early_inc_range(llvm::reverse(block.nodes()))) {
    if (!isUsed(node) && !mayHaveEffect(node)) {
      node.erase();
      continue;
    }
    for (Block *nested : node.blocks())
      removeUnused(*nested);
  }
  for (size_t index = block.parent() ? 0 : block.inputs().size(); index--;)
    if (block.inputs()[index]->uses().empty())
      block.removeInput(index);
}

std::vector<Node *> nodesOf(const Graph &graph) {
  std::vector<Node *> nodes;
  graph.body().walk([&](Node &node) { nodes.push_back(&node); });
  return nodes;
}

/// Every accepted change lowers this, so the search ends.
size_t sizeOf(const Graph &graph) { return 2 * nodesOf(graph).size() + graph.body().results().size(); }

// Each change takes a node and the number of an alternative, and says whether there is such an alternative.

bool returnOnly(Node &node, size_t output) {
  Block &block = *node.parent();
  if (block.parent() || output >= node.outputs().size() || !isTensor(node.output(output)))
    return false;
  block.terminator().setInputs({node.output(output)});
  while (&block.nodes().back() != &node)
    block.nodes().back().erase();
  return true;
}

bool erase(Node &node, size_t alternative) {
  if (alternative > 0 || isUsed(node))
    return false;
  node.erase();
  return true;
}

bool makeInput(Node &node, size_t alternative) {
  auto isStatic = [](const Value *output) { return output->type.isStatic(); };
  if (alternative > 0 || !isUsed(node) || !llvm::all_of(node.outputs(), isStatic))
    return false;
  for (Value *output : node.outputs())
    output->replaceAllUsesWith(node.parent()->graph().body().addInput(output->type, output->name));
  node.erase();
  return true;
}

bool bypass(Node &node, size_t operand) {
  SmallVector<Value *> tensors(llvm::make_filter_range(node.inputs(), isTensor));
  if (operand >= tensors.size() || node.outputs().empty() || !llvm::all_of(node.outputs(), isTensor))
    return false;
  for (Value *output : node.outputs())
    output->replaceAllUsesWith(tensors[operand]);
  node.erase();
  return true;
}

/// A loop becomes one trip, whose number is the loop's limit.
bool inlineBlock(Node &node, size_t number) {
  bool isLoop = node.kind() == "prim::Loop";
  if (number >= node.blocks().size() || (!isLoop && node.kind() != "prim::If"))
    return false;
  Block &block = *node.blocks()[number];
  for (auto [index, input] : llvm::enumerate(block.inputs()))
    input->replaceAllUsesWith(node.input(index ? index + 1 : 0));
  while (!block.nodes().empty())
    block.nodes().front().moveTo(*node.parent(), &node);
  for (auto [output, result] : llvm::zip(node.outputs(), block.results().drop_front(isLoop)))
    output->replaceAllUsesWith(result);
  node.erase();
  return true;
}

class Shrinker {
public:
  Shrinker(const Graph &graph, function_ref<bool(const Graph &)> isInteresting)
      : best(graph.clone()), isInteresting(isInteresting) {}

  std::unique_ptr<Graph> run() {
    for (size_t before = SIZE_MAX; sizeOf(*best) < before;) {
      before = sizeOf(*best);
      // The changes that remove most come first, since each try may take long.
      for (size_t position = 0; position < nodesOf(*best).size(); ++position)
        tryAt(position, returnOnly);
      for (size_t result = best->body().results().size(); result-- && best->body().results().size() > 1;) {
        std::unique_ptr<Graph> candidate = best->clone();
        candidate->body().terminator().removeInput(result);
        accept(std::move(candidate));
      }
      for (auto *change : {erase, makeInput, inlineBlock, bypass})
        for (size_t fromEnd = 1; fromEnd <= nodesOf(*best).size();)
          fromEnd += !tryAt(nodesOf(*best).size() - fromEnd, change);
    }
    return std::move(best);
  }

private:
  bool tryAt(size_t position, bool (*change)(Node &, size_t)) {
    for (size_t alternative = 0;; ++alternative) {
      std::unique_ptr<Graph> candidate = best->clone();
      if (!change(*nodesOf(*candidate)[position], alternative))
        return false;
      if (accept(std::move(candidate)))
        return true;
    }
  }

  bool accept(std::unique_ptr<Graph> candidate) {
    removeUnused(candidate->body());
    if (sizeOf(*candidate) >= sizeOf(*best) || llvm::errorToBool(verify(*candidate)) || !isInteresting(*candidate))
      return false;
    best = std::move(candidate);
    return true;
  }

  std::unique_ptr<Graph> best;
  function_ref<bool(const Graph &)> isInteresting;
};

} // namespace

std::unique_ptr<Graph> shrink(const Graph &graph, function_ref<bool(const Graph &)> isInteresting) {
  return Shrinker(graph, isInteresting).run();
}

} // namespace gradus
