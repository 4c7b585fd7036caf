#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Turns the arithmetic of an SGD update that a specialized graph writes back, whether the optimizer pass or a user
/// wrote it, into `gradus::sgd`, `gradus::momentum_sgd` or `gradus::sparse_sgd`. Results stay bit for bit the same.
///   write(%w, %w - (%g + %w * 0.01) * %lr)   becomes   write(%w, sgd[weight_decay=0.01](%w, %g, %lr))
Error fuseSgd(Graph &graph);

} // namespace gradus
