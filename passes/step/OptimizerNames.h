#pragma once

#include "ir/Support.h"

// The state that the optimizer and accumulation keep. A parameter's name follows each prefix.
namespace gradus {

inline constexpr StringRef MomentumPrefix = "gradus.momentum.";
inline constexpr StringRef SquareSumPrefix = "gradus.square_sum.";
inline constexpr StringRef MeanPrefix = "gradus.exp_avg.";
inline constexpr StringRef MeanSquarePrefix = "gradus.exp_avg_sq.";
/// The updates taken by the parameters that every step reaches, in a step that may skip.
inline constexpr StringRef SharedUpdatesName = "gradus.updates";
/// Those taken by any other.
inline constexpr StringRef UpdatesPrefix = "gradus.updates.";
/// Whether an earlier batch of this step has reached such a parameter.
inline constexpr StringRef ReachedPrefix = "gradus.reached.";

} // namespace gradus
