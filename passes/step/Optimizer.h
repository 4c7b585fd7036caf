#pragma once

#include "passes/step/StepOptions.h"

namespace gradus {

/// Replaces the gradients of a differentiated graph by clipping, the update of each parameter and its state, and the
/// tick of `gradus.step`. An update is elementwise, under a `select` if it may be skipped:
///   gradus::gradient(%w, %g, %reached)   becomes   gradus::write(%w, select(%reached, %w - %g * %lr, %w))
/// A row-sparse gradient under plain SGD or Adagrad is scattered into the parameter instead. A 16-bit parameter is
/// stepped in a `Float` master. `bindings` gives the other names of tied weights, for the groups.
Error applyOptimizer(Graph &graph, const OptimizerOptions &options, const Bindings &bindings);

} // namespace gradus
