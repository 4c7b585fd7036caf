#pragma once

#include "interpreter/cpu/TableWriter.h"
#include "interpreter/runtime/Flow.h"
#include "ir/Graph.h"

namespace gradus {

/// How a fused graph runs its regions, branches and loops with no allocation.
struct Flow {
  struct Variable {
    /// An input of the graph or a constant. Null for `bytes` of memory that the caller provides.
    const Value *given;
    int64_t bytes;
  };

  runtime::List<runtime::Action> actions;
  /// The graph's inputs come first.
  std::vector<Variable> variables;
  /// These variables serve nothing else, and keep their memory.
  SmallVector<int32_t> results;
  /// In the graph's order, which the actions number them by.
  std::vector<const Node *> regions;
};

/// The first node of a fused graph that only the reference interpreter can run, since the data decide a size; or null.
const Node *findFallback(const Graph &graph);

/// Takes a fused graph that needs no fallback.
Flow planFlow(const Graph &graph, TableWriter &tables);

} // namespace gradus
