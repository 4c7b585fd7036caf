#pragma once

#include "ir/Builder.h"

namespace gradus {

/// Replaces every function of a specialized graph by its body, until only primitives are left.
Error decompose(Graph &graph);

/// A rewrite rule: the results of the body if `node` is a function, else nothing.
std::optional<Vals> expandFunction(Builder &builder, Node &node);

/// A rewrite rule that runs tasks in place, and drops the waits for them.
std::optional<Vals> inlineTask(Builder &builder, Node &node);

} // namespace gradus
