#include "upgraders/Upgrade.h"

#include "ir/text/Scanner.h"
#include "upgraders/Inline.h"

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

void replace(Node &node, const Upgrader &upgrader) {
  const Block &body = upgrader.body->body();
  if (node.outputs().size() != body.results().size() || !node.blocks().empty())
    failAt(node.location, "{0}: this node does not have the results of {1}", node.kind(), upgrader.schema.text);
  SmallVector<Value *> arguments(node.inputs().take_front(body.inputs().size()));
  while (arguments.size() < body.inputs().size())
    arguments.push_back(insertDefault(upgrader.schema.arguments[arguments.size()], node));
  replaceOutputs(node, inlineBefore(node, body, arguments));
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
