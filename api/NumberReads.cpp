#include "api/NumberReads.h"

#include "passes/specialize/Inputs.h"

namespace gradus {
namespace {

/// An input or attribute that holds numbers. The members of a list or tuple go by `path.N`.
struct NumberRead {
  /// With a dot at each end.
  std::string path;
  /// False if the module comes through a fork, control flow or a list, so that only the end of the path is known.
  bool isWhole = true;

  bool covers(StringRef name) const {
    size_t position = ("." + name + ".").str().find(path);
    return isWhole ? position == 0 : position != std::string::npos;
  }
};

bool holdsNumbers(const Type &type) {
  return type.isSubtypeOf(Type(Type::Kind::Scalar)) || llvm::any_of(type.elements(), holdsNumbers);
}

bool isAttributeRead(const Node *node) { return node && node->kind() == "prim::GetAttr"; }

void addAttributes(const Block &block, const Block &body, std::vector<NumberRead> &reads) {
  block.walk([&](const Node &node) {
    if (node.subgraph)
      addAttributes(node.subgraph->body(), body, reads);
    if (!isAttributeRead(&node) || !holdsNumbers(node.output()->type))
      return;
    std::string path = ".";
    const Value *owner = node.output();
    for (; isAttributeRead(owner->node()); owner = owner->node()->input(0))
      path.insert(0, "." + owner->node()->stringAttribute("name").str());
    reads.push_back({path, !owner->node() && owner->block() == &body});
  });
}

} // namespace

std::vector<std::string> readAsNumbers(const Graph &graph, const Bindings &model) {
  std::vector<NumberRead> reads;
  for (const Value *input : graph.body().inputs())
    if (holdsNumbers(input->type))
      reads.push_back({("." + withoutSuffix(input->name) + ".").str()});
  addAttributes(graph.body(), graph.body(), reads);

  auto isRead = [&](StringRef name) {
    return llvm::any_of(reads, [&](const NumberRead &read) { return read.covers(name); });
  };
  std::vector<std::string> names;
  for (StringRef name : model.values.names())
    if (isRead(name))
      names.push_back(name.str());
  for (const auto &[alias, name] : model.aliases)
    if (model.values.contains(name) && isRead(alias))
      names.push_back(name);
  return names;
}

} // namespace gradus
