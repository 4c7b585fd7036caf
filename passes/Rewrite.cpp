#include "passes/Rewrite.h"

namespace gradus {
namespace {

void replace(Node &node, const Vals &replacements) {
  for (auto [output, replacement] : llvm::zip_equal(node.outputs(), replacements)) {
    if (replacement.value()->name.empty() && replacement.value()->node()) {
      replacement.value()->name = output->name;
      replacement.value()->location = output->location;
    }
    output->replaceAllUsesWith(replacement.value());
  }
  node.erase();
}

} // namespace

bool rewrite(Block &block, ArrayRef<RewriteRule> rules) {
  Builder builder(block);
  auto &nodes = block.nodes();
  bool changed = false;
  for (auto position = nodes.begin(); position != nodes.end();) {
    Node &node = *position;
    std::optional<Vals> replacements;
    Node *previous = nullptr;
    for (const RewriteRule &rule : rules) {
      previous = position == nodes.begin() ? nullptr : &*std::prev(position);
      builder.moveBefore(node);
      replacements = rule(builder, node);
      if (replacements)
        break;
    }
    if (replacements) {
      replace(node, *replacements);
      changed = true;
      position = previous ? std::next(previous->getIterator()) : nodes.begin();
      continue;
    }
    for (Block *child : node.blocks())
      changed |= rewrite(*child, rules);
    ++position;
  }
  return changed;
}

Error rewrite(Graph &graph, ArrayRef<RewriteRule> rules) {
  return guarded([&] { rewrite(graph.body(), rules); });
}

Vals inlineBlock(Builder &builder, Block &block) {
  Node &owner = *block.parent();
  while (!block.nodes().empty())
    block.nodes().front().moveTo(*owner.parent(), &owner);
  return valsOf(builder, block.results());
}

Vals valsOf(Builder &builder, ArrayRef<Value *> values) {
  Vals vals;
  for (Value *value : values)
    vals.push_back(builder[value]);
  return vals;
}

} // namespace gradus
