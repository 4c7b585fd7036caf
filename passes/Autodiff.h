#pragma once

#include "ir/Graph.h"

namespace gradus {

inline constexpr StringRef LossSeedMarker = "gradus::loss_seed";
inline constexpr StringRef GradientMarker = "gradus::gradient";

/// Appends the gradient of a specialized graph's first result, a floating tensor of one element, for the named inputs.
/// The backward pass starts from `%seed = gradus::loss_seed(%one)`, and ends, before the graph's writes, in
///   gradus::gradient(%parameter, %gradient, %reached)
/// for each of those inputs that the loss can depend on. `%reached` is a 0-d `Bool`, constant unless the data decide.
/// With `boundsTapes`, the number of a loop's trips decides no size: what a bounded tape lacks is computed again.
Error autodiff(Graph &graph, ArrayRef<std::string> parameterNames, bool boundsTapes = false);

} // namespace gradus
