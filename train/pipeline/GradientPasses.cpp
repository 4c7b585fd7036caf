#include "passes/Autodiff.h"
#include "passes/Decompose.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "train/pipeline/PassTable.h"

namespace gradus {
namespace {

/// Specializes on its own, since only a graph that will be differentiated honours `requires_grad`.
Error runAutodiff(Graph &graph, const PassContext &context) {
  const Bindings &bindings = context.bindings;
  std::vector<std::string> parameters;
  for (const std::string &name : context.flags.items(GradFlag))
    parameters.push_back(bindings.tensorFor(name).value_or(name));
  if (Error failure = specialize(graph, bindings, {.honourRequiresGrad = true, .forcedGradients = parameters}))
    return failure;

  std::vector<std::string> floating;
  for (const Value *input : graph.body().inputs())
    if (isFloating(input->type.dtype()))
      floating.push_back(input->name);
  for (const std::string &name : parameters)
    if (!llvm::is_contained(floating, name))
      return error("cannot differentiate in '{0}': the graph reads no floating tensor of that name", name);
  return autodiff(graph, parameters.empty() ? floating : parameters);
}

/// Later passes and the tools read the markers. Only a backend drops them.
std::optional<Vals> expandUnlessMarker(Builder &builder, Node &node) {
  if (node.outputs().empty() || node.kind() == LossSeedMarker)
    return std::nullopt;
  return expandFunction(builder, node);
}

} // namespace

void addGradientPasses(PassTable &table) {
  table.push_back(
      {"autodiff", "Append the gradient of the first result", PassEntry::Needs::CurrentVersion, runAutodiff});
  table.push_back({"decompose", "Replace functions by primitives, and keep the markers", PassEntry::Needs::Specialized,
                   [](Graph &graph, const PassContext &) { return rewrite(graph, {expandUnlessMarker}); }});
  table.push_back({"simplify", "Fold constants and views, merge equal nodes, remove dead ones",
                   PassEntry::Needs::Specialized, [](Graph &graph, const PassContext &) { return simplify(graph); }});
}

} // namespace gradus
