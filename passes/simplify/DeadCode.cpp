#include "ir/Operator.h"
#include "passes/Simplify.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {
namespace {

bool hasEffect(const Node &node) { return !node.op() || node.op()->hasEffect; }
bool isUsed(const Value *value) { return !value->uses().empty(); }

/// In a node with blocks, marks what its used outputs and the effects need, then removes the rest. Counting uses would
/// not do: a value that a loop carries for nothing still uses itself.
class DeadCodeRemover {
public:
  explicit DeadCodeRemover(Node &root) : root(root) {}

  void run() {
    findEffects(root);
    for (Value *output : llvm::make_filter_range(root.outputs(), isUsed))
      need(output);
    while (!pending.empty())
      keepDefinition(pending.pop_back_val());
    sweep(root);
  }

private:
  /// How many of a node's inputs, and of its blocks' results, stand for no output.
  static unsigned controlInputs(const Node &node) {
    return node.primitive() == Primitive::Loop ? 2 : node.inputs().size();
  }
  static unsigned controlResults(const Node &node) { return node.primitive() == Primitive::Loop ? 1 : 0; }

  void findEffects(const Node &node) {
    if (hasEffect(node))
      keep(&node);
    for (const Block *block : node.blocks()) {
      inside.insert(block);
      for (const Node &child : block->nodes())
        findEffects(child);
    }
  }

  void need(ArrayRef<Value *> values) {
    for (Value *value : values)
      if (live.insert(value).second)
        pending.push_back(value);
  }

  void keep(const Node *node) {
    for (; node != root.parent()->parent() && kept.insert(node).second; node = node->parent()->parent()) {
      need(node->inputs().take_front(controlInputs(*node)));
      for (const Block *block : node->blocks())
        need(block->results().take_front(controlResults(*node)));
    }
  }

  void keepDefinition(const Value *value) {
    const Node *node = value->node();
    if (node != &root && !inside.contains(value->block()))
      return;
    if (!node) {
      if (value->index() > 0)
        need(value->block()->parent()->output(value->index() - 1));
      return;
    }
    keep(node);
    for (const Block *block : node->blocks())
      need(block->results()[controlResults(*node) + value->index()]);
    if (node->primitive() == Primitive::Loop)
      need(node->input(controlInputs(*node) + value->index()));
  }

  /// Drops the inputs of `user` that stand for dead outputs of `owner`.
  void dropDeadInputs(Node &user, unsigned controls, const Node &owner) {
    SmallVector<Value *> inputs(user.inputs().take_front(controls));
    for (auto [input, output] : llvm::zip(user.inputs().drop_front(controls), owner.outputs()))
      if (live.contains(output))
        inputs.push_back(input);
    user.setInputs(inputs);
  }

  void sweepBlocksOf(Node &node) {
    dropDeadInputs(node, controlInputs(node), node);
    for (Block *block : node.blocks()) {
      dropDeadInputs(block->terminator(), controlResults(node), node);
      for (Node &child : llvm::make_early_inc_range(llvm::reverse(block->nodes())))
        sweep(child);
    }
    for (unsigned index = node.outputs().size(); index-- > 0;) {
      if (live.contains(node.output(index)))
        continue;
      node.removeOutput(index);
      if (node.primitive() == Primitive::Loop)
        node.blocks()[0]->removeInput(index + 1);
    }
  }

  void sweep(Node &node) {
    if (!kept.contains(&node))
      node.erase();
    else if (!node.blocks().empty())
      sweepBlocksOf(node);
  }

  Node &root;
  llvm::SmallDenseSet<const Block *> inside;
  llvm::DenseSet<const Value *> live;
  llvm::DenseSet<const Node *> kept;
  SmallVector<const Value *> pending;
};

} // namespace

void removeDeadCode(Block &block) {
  // From last to first, so that whatever still uses a node's outputs is live.
  for (Node &node : llvm::make_early_inc_range(llvm::reverse(block.nodes()))) {
    if (!node.blocks().empty())
      DeadCodeRemover(node).run();
    else if (llvm::none_of(node.outputs(), isUsed) && !hasEffect(node))
      node.erase();
  }
}

} // namespace gradus
