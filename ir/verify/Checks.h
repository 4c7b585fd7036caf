#pragma once

#include "ir/Graph.h"
#include "ir/text/Scanner.h"

namespace gradus {

/// Throws an error that names the node's operator.
template <class... Ts> [[noreturn]] void reject(const Node &node, const char *text, const Ts &...values) {
  throw Diagnostic(node.location, node.kind().str() + ": " + gradus::format(text, values...));
}

/// Checks the nodes that no schema describes: constants, attributes of modules, branches, loops and tasks.
void checkStructure(const Node &node);

/// Checks a node against the schema of its operator. An unknown operator passes, so that any dump can be printed.
void checkCall(const Node &node);

} // namespace gradus
