#pragma once

#include "include/gradus/train.hpp"
#include "train/TrainOptions.h"

namespace gradus {

using api::Outcome;
using api::TrainObserver;

/// Runs the whole of a training: loads, compiles, steps, validates and saves. A run that diverges is an error.
Expected<Outcome> train(const TrainOptions &options, TrainObserver &observer);

} // namespace gradus
