#pragma once

#include "ir/Graph.h"

namespace gradus {

inline bool isAllReduce(const Node &node) { return node.kind() == "gradus::all_reduce"; }
inline bool isAllGather(const Node &node) { return node.kind() == "gradus::all_gather"; }

/// Whether ranks exchange data at this node. Its formula holds for one rank only, so it is left to the backend.
inline bool isCollective(const Node &node) {
  return node.primitive() == Primitive::None && (isAllReduce(node) || isAllGather(node)) &&
         node.intAttribute("ranks") != 1;
}

} // namespace gradus
