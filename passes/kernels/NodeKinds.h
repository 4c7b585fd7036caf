#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Whether this is a `gradus::transform` that kernels keep whole: of `Float`, over one or two short axes of one size.
bool isTransform(const Node &node);

/// Whether each element of the result is accumulated from several of the operands'.
inline bool isReduction(const Node &node) {
  return node.primitive() == Primitive::Reduce || node.primitive() == Primitive::Contract || isTransform(node);
}

/// How many elements of its first operand a reduction combines into one.
int64_t termsOf(const Node &reduction);

/// Whether each element of the result comes from one element of each operand, and each of those is read once.
inline bool keepsElements(Primitive primitive) {
  return isElementwise(primitive) || primitive == Primitive::Reshape || primitive == Primitive::Permute;
}

/// Whether a kernel can hold this node: a transform, a collective or a primitive without blocks, all of whose sizes are
/// static.
bool isCompilable(const Node &node);

/// Whether it is a reshape to fewer axes, where those of size 1 do not count.
bool mergesAxes(const Node &node);

/// The value that a chain of views shows, or `value` itself.
const Value &underViews(const Value &value);

} // namespace gradus
