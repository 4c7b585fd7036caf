#include "passes/step/Trainable.h"

#include "passes/step/NamePattern.h"
#include "passes/step/StepEditor.h"

namespace gradus {

static std::vector<NamePattern> frozenPatterns(ArrayRef<std::string> globs, const Bindings &bindings) {
  std::vector<NamePattern> patterns;
  for (const std::string &glob : globs)
    patterns.emplace_back(glob, "--freeze", bindings);
  return patterns;
}

static bool matchesAny(ArrayRef<NamePattern> patterns, StringRef name) {
  return llvm::any_of(patterns, [&](const NamePattern &pattern) { return pattern.matches(name); });
}

static void requireMatch(StringRef glob, StringRef option, const Bindings &bindings) {
  NamePattern pattern(glob, option, bindings);
  if (llvm::none_of(bindings.tensors, [&](const auto &tensor) { return pattern.matches(tensor.first()); }))
    throw Diagnostic(
        {}, gradus::format("{0}={1} matches no tensor; a glob must match a whole name, as in 'fc.*'", option, glob));
}

std::vector<std::string> trainableInputs(const Graph &graph, const Bindings &bindings, const StepOptions &options) {
  for (const std::string &glob : options.frozen)
    requireMatch(glob, "--freeze", bindings);
  for (const ParameterGroup &group : options.optimizer.groups)
    requireMatch(group.glob, "--param-group", bindings);

  std::vector<NamePattern> frozen = frozenPatterns(options.frozen, bindings);
  llvm::StringSet<> parameters;
  parameters.insert(options.parameters.begin(), options.parameters.end());
  std::vector<std::string> names;
  for (const Value *input : graph.body().inputs())
    if (parameters.contains(input->name) && isFloating(input->type.dtype()) && !matchesAny(frozen, input->name))
      names.push_back(input->name);
  return names;
}

Error freeze(Graph &graph, ArrayRef<std::string> globs, const Bindings &bindings) {
  return editStep(graph, [&](StepEditor &step) {
    std::vector<NamePattern> frozen = frozenPatterns(globs, bindings);
    for (const Gradient &gradient : step.takeGradients())
      if (!matchesAny(frozen, gradient.name()))
        step.addGradient(gradient);
  });
}

Error alignGradients(ArrayRef<std::unique_ptr<Graph>> graphs, Reaches &reaches) {
  struct Parameter {
    Type type;
    size_t alwaysReachedIn = 0;
  };
  std::map<std::string, Parameter> parameters;
  size_t count = graphs.size() + !reaches.empty();
  for (const auto &[name, reach] : reaches)
    parameters[name] = {reach.type, reach.isAlways};
  for (const std::unique_ptr<Graph> &graph : graphs) {
    Builder builder(graph->body());
    for (const Node *marker : nodesOfKind(*graph, GradientMarker)) {
      Parameter &parameter = parameters[marker->input(0)->name];
      parameter.type = marker->input(0)->type.plain();
      parameter.alwaysReachedIn += isAlways(builder[marker->input(2)]);
    }
  }
  if (parameters.empty() && !graphs.empty())
    return errorAt(graphs.front()->body().terminator().location,
                   "there is nothing to train: the loss has no gradient in any parameter that is not frozen");
  for (const auto &[name, parameter] : parameters)
    reaches[name] = {parameter.type, parameter.alwaysReachedIn == count};

  for (const std::unique_ptr<Graph> &graph : graphs) {
    auto align = [&](StepEditor &step) {
      Builder &builder = step.builder;
      llvm::StringMap<Node *> markers;
      for (Node *marker : nodesOfKind(*graph, GradientMarker))
        markers[marker->input(0)->name] = marker;
      for (const auto &[name, parameter] : parameters) {
        if (parameter.alwaysReachedIn == count)
          continue;
        Node *marker = markers.lookup(name);
        Val input = step.addInput(name, parameter.type);
        Val value = marker ? builder[marker->input(1)] : fullLike(input, 0);
        Val reached = marker ? builder[marker->input(2)] : builder.constant(false, DType::Bool);
        // Until `decompose`, a function hides that the flag is a constant in this graph.
        step.addGradient({input, value, builder.call("gradus::detach", {reached})});
        if (marker)
          marker->erase();
      }
    };
    if (Error failure = editStep(*graph, align))
      return failure;
  }
  return Error::success();
}

} // namespace gradus
