#pragma once

#include "ir/Graph.h"

// The functions that passes and backends look for before `decompose`.
namespace gradus {

inline bool isForwardConvolution(const Node &node) { return node.kind() == "gradus::convolution"; }
/// Also a transposed convolution.
inline bool isInputGradient(const Node &node) { return node.kind() == "gradus::convolution_input"; }
inline bool isWeightGradient(const Node &node) { return node.kind() == "gradus::convolution_weight"; }
/// In any of the three directions.
inline bool isConvolution(const Node &node) {
  return isForwardConvolution(node) || isInputGradient(node) || isWeightGradient(node);
}

inline bool isAttentionGradient(const Node &node) { return node.kind() == "gradus::attention_gradient"; }
/// In either direction.
inline bool isAttention(const Node &node) { return node.kind() == "gradus::attention" || isAttentionGradient(node); }

} // namespace gradus
