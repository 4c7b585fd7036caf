#include "upgraders/Upgrade.h"

#include "ir/text/Scanner.h"

namespace gradus {
namespace {

/// Stands for an argument that the old call left out.
Value *insertDefault(const Parameter &argument, Node &before) {
  Literal value = *argument.defaultValue;
  Type type = argument.type.is(Type::Kind::Optional) ? argument.type.elements()[0] : argument.type;
  if (value.scalar() && type.is(Type::Kind::Float))
    value = Scalar(value.scalar()->toDouble());
  if (value.scalar())
    type = Type::number(value.scalar()->dtype());

  Node &constant = before.parent()->insert("prim::Constant", &before);
  constant.location = before.location;
  constant.scope = before.scope;
  if (value.isNone())
    return constant.addOutput(Type(Type::Kind::None));
  constant.setAttribute("value", std::move(value));
  return constant.addOutput(type);
}

/// Makes `node` and all inside it part of `original`, in errors too. The upgrader's names could hide the user's.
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

void replace(Node &node, const Upgrader &upgrader) {
  const Block &body = upgrader.body->body();
  if (node.outputs().size() != body.results().size() || !node.blocks().empty())
    failAt(node.location, "{0}: this node does not have the results of {1}", node.kind(), upgrader.schema.text);
  ValueMap map;
  for (auto [index, input] : llvm::enumerate(body.inputs()))
    map[input] =
        index < node.inputs().size() ? node.input(index) : insertDefault(upgrader.schema.arguments[index], node);
  for (const Node &inner : body.nodes())
    attribute(node.parent()->insertCopy(inner, map, &node), node);
  for (auto [output, result] : llvm::zip(node.outputs(), body.results())) {
    Value *replacement = map.lookup(result);
    if (result->node()) {
      replacement->name = output->name;
      replacement->location = output->location;
      if (result->type.is(Type::Kind::Tensor) && output->type.is(Type::Kind::Tensor))
        giveType(*replacement, output->type);
    }
    output->replaceAllUsesWith(replacement);
  }
  node.erase();
}

void upgradeGraph(Graph &graph, int64_t version, const UpgraderRegistry &registry) {
  // Gathered first, so that an upgrader's body is never upgraded itself.
  std::vector<std::pair<Node *, const Upgrader *>> old;
  graph.body().walk([&](Node &node) {
    if (node.subgraph) {
      if (node.subgraph.use_count() > 1)
        node.subgraph = node.subgraph->clone();
      upgradeGraph(*node.subgraph, version, registry);
    } else if (const Upgrader *upgrader = registry.choose(node, version)) {
      old.emplace_back(&node, upgrader);
    }
  });
  for (auto [node, upgrader] : old)
    replace(*node, *upgrader);
  graph.version = CurrentVersion;
}

} // namespace

Error upgrade(Graph &graph, const UpgraderRegistry &registry) {
  if (graph.version == CurrentVersion)
    return Error::success();
  return guarded([&] { upgradeGraph(graph, graph.version, registry); });
}

Error upgrade(Graph &graph) {
  return graph.version == CurrentVersion ? Error::success() : upgrade(graph, UpgraderRegistry::builtin());
}

} // namespace gradus
