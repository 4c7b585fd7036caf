#include "train/Settings.h"

#include "llvm/ADT/StringSet.h"

namespace gradus {

static llvm::StringSet<> settingsNamedIn(const Graph *graph, const SessionOptions &options) {
  llvm::StringSet<> inputs, attributes, named;
  if (!graph)
    return named;
  for (const Value *input : graph->body().inputs())
    inputs.insert(StringRef(input->name).split('.').first);
  graph->body().walk([&](Node &node) {
    const Literal *name = node.kind() == "prim::GetAttr" ? node.attribute("name") : nullptr;
    if (name && name->string())
      attributes.insert(*name->string());
  });
  for (StringRef name : options.settings.keys())
    if (inputs.contains(name.split('.').first) || attributes.contains(name.substr(name.rfind('.') + 1)))
      named.insert(name);
  return named;
}

llvm::StringMap<std::string> settingsFor(const Graph &graph, const SessionOptions &options) {
  llvm::StringSet<> own = settingsNamedIn(&graph, options);
  llvm::StringSet<> ofInit = settingsNamedIn(options.initGraph.get(), options);
  llvm::StringSet<> ofValidation = settingsNamedIn(options.validationGraph.get(), options);
  llvm::StringMap<std::string> settings;
  for (const auto &[name, value] : options.settings)
    if (own.contains(name) || (&graph == options.graph.get() && !ofInit.contains(name) && !ofValidation.contains(name)))
      settings[name] = value;
  return settings;
}

} // namespace gradus
