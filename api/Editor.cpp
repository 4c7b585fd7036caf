#include "api/Editor.h"

#include "ir/Verifier.h"
#include "ir/text/LiteralText.h"
#include "upgraders/Inline.h"
#include "upgraders/Upgrade.h"

namespace gradus {

static void forEachNode(const Block &block, function_ref<void(Node &)> visit) {
  for (Node &node : block.nodes()) {
    visit(node);
    for (const Block *inner : node.blocks())
      forEachNode(*inner, visit);
  }
  visit(block.terminator());
}

struct api::Editor::Impl {
  gradus::Graph &graph;
  /// Erased nodes wait here until the pass returns, so that no handle dangles.
  Block erased{graph};

  gradus::Node &open(const api::Node *handle) const {
    if (!handle)
      throwIf(error("the node is null"));
    return *reinterpret_cast<gradus::Node *>(const_cast<api::Node *>(handle));
  }

  gradus::Value &open(const api::Value *handle) const {
    if (!handle)
      throwIf(error("the value is null"));
    return *reinterpret_cast<gradus::Value *>(const_cast<api::Value *>(handle));
  }

  gradus::Node &openLive(const api::Node *handle) const {
    gradus::Node &node = open(handle);
    const Block *block = node.parent();
    while (block->parent())
      block = block->parent()->parent();
    if (block != &graph.body())
      throwIf(errorAt(node.location, "this {0} has been erased", node.kind()));
    return node;
  }

  /// Refuses a block's terminator.
  gradus::Node &openRemovable(const api::Node *handle) const {
    gradus::Node &node = openLive(handle);
    if (&node == &node.parent()->terminator())
      throwIf(errorAt(node.location, "a block must keep its return; change its inputs instead"));
    return node;
  }

  SmallVector<gradus::Value *> insert(gradus::Node &before, const api::Graph &body,
                                      ArrayRef<gradus::Value *> arguments) const {
    std::unique_ptr<gradus::Graph> current = contentsOf(body).graph->clone();
    throwIf(upgrade(*current));
    if (size_t wanted = current->body().inputs().size(); wanted != arguments.size())
      throwIf(errorAt(before.location, "the graph to insert here takes {0} inputs, but gets {1}", wanted,
                      arguments.size()));
    return inlineBefore(before, current->body(), arguments);
  }

  void erase(gradus::Node &node) {
    for (const gradus::Value *output : node.outputs())
      if (!output->uses().empty())
        throwIf(errorAt(node.location, "cannot erase this {0}, since %{1} is still used", node.kind(), output->name));
    node.moveTo(erased);
    node.setInputs({});
    for (const Block *inner : node.blocks())
      forEachNode(*inner, [](gradus::Node &nested) { nested.setInputs({}); });
  }
};

void runUserPass(Graph &graph, StringRef name, const std::function<void(api::Editor &)> &pass) {
  api::Editor::Impl impl{graph};
  api::Editor editor{impl};
  pass(editor);
  try {
    throwIf(verify(graph));
  } catch (Diagnostic &failure) {
    failure.note({}, gradus::format("the pass '{0}' left the graph like this", name));
    throw;
  }
}

namespace api {

static Node *handleOf(gradus::Node *node) { return reinterpret_cast<Node *>(node); }

static std::vector<Value *> handlesOf(ArrayRef<gradus::Value *> values) {
  std::vector<Value *> handles;
  for (gradus::Value *value : values)
    handles.push_back(reinterpret_cast<Value *>(value));
  return handles;
}

std::vector<Node *> Editor::nodes() const {
  return enter([&] {
    std::vector<Node *> handles;
    forEachNode(impl.graph.body(), [&](gradus::Node &node) { handles.push_back(handleOf(&node)); });
    return handles;
  });
}

std::vector<Value *> Editor::graphInputs() const {
  return enter([&] { return handlesOf(impl.graph.body().inputs()); });
}

std::string Editor::kind(const Node *node) const {
  return enter([&] { return impl.open(node).kind().str(); });
}

std::string Editor::scope(const Node *node) const {
  return enter([&] { return impl.open(node).scope.str(); });
}

std::optional<std::string> Editor::attribute(const Node *handle, std::string_view name) const {
  return enter([&]() -> std::optional<std::string> {
    const gradus::Node &node = impl.open(handle);
    const Literal *literal = node.attribute(name);
    if (!literal)
      return std::nullopt;
    std::string text;
    llvm::raw_string_ostream out(text);
    printLiteral(out, *literal, node.kind() == "prim::Constant" ? &node.output()->type : nullptr);
    return text;
  });
}

std::vector<Value *> Editor::inputs(const Node *node) const {
  return enter([&] { return handlesOf(impl.open(node).inputs()); });
}

std::vector<Value *> Editor::outputs(const Node *node) const {
  return enter([&] { return handlesOf(impl.open(node).outputs()); });
}

std::string Editor::name(const Value *value) const {
  return enter([&] { return impl.open(value).name; });
}

std::string Editor::type(const Value *value) const {
  return enter([&] { return gradus::format("{0}", impl.open(value).type); });
}

Node *Editor::definer(const Value *value) const {
  return enter([&] { return handleOf(impl.open(value).node()); });
}

std::vector<Node *> Editor::users(const Value *value) const {
  return enter([&] {
    std::vector<Node *> handles;
    for (const Use &use : impl.open(value).uses())
      handles.push_back(handleOf(use.user));
    return handles;
  });
}

std::vector<Value *> Editor::insert(Node *before, const Graph &body, std::span<Value *const> arguments) {
  return enter([&] {
    SmallVector<gradus::Value *> values;
    for (const Value *argument : arguments)
      values.push_back(&impl.open(argument));
    return handlesOf(impl.insert(impl.openLive(before), body, values));
  });
}

void Editor::replace(Node *handle, const Graph &body) {
  enter([&] {
    gradus::Node &node = impl.openRemovable(handle);
    if (size_t count = contentsOf(body).graph->body().results().size(); count != node.outputs().size())
      throwIf(errorAt(node.location, "this {0} has {1} outputs, but the graph to replace it has {2} results",
                      node.kind(), node.outputs().size(), count));
    replaceOutputs(node, impl.insert(node, body, node.inputs()));
    impl.erase(node);
  });
}

void Editor::setInput(Node *handle, size_t index, Value *value) {
  enter([&] {
    gradus::Node &node = impl.openLive(handle);
    if (index >= node.inputs().size())
      throwIf(errorAt(node.location, "this {0} has no input {1}", node.kind(), index));
    node.setInput(index, &impl.open(value));
  });
}

void Editor::replaceUses(Value *value, Value *replacement) {
  enter([&] {
    if (value != replacement)
      impl.open(value).replaceAllUsesWith(&impl.open(replacement));
  });
}

void Editor::erase(Node *node) {
  enter([&] { impl.erase(impl.openRemovable(node)); });
}

} // namespace api
} // namespace gradus
