#pragma once

#include "passes/step/StepOptions.h"

namespace gradus {

/// The floating inputs of a specialized graph that are parameters and not frozen. Throws if a glob of `--freeze` or of
/// a group matches no tensor at all, which is a typing error.
std::vector<std::string> trainableInputs(const Graph &graph, const Bindings &bindings, const StepOptions &options);

/// Removes the gradients of the inputs that match a glob from a differentiated graph.
Error freeze(Graph &graph, ArrayRef<std::string> globs, const Bindings &bindings);

/// Gives differentiated graphs that will share their state the same gradients. Where one lacks a parameter's, it gets
/// zeros that are not reached; and a parameter counts as always reached only if that holds in all. `reaches` tells
/// of the graphs that were aligned earlier, and then of these too.
Error alignGradients(ArrayRef<std::unique_ptr<Graph>> graphs, Reaches &reaches);

} // namespace gradus
