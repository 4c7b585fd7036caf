#pragma once

#include "train/Checkpoint.h"
#include "train/TrainOptions.h"
#include "train/ranks/Ranks.h"

// Every failure throws a `Diagnostic`.
namespace gradus {

/// The options that one rank runs with: its part of the cores, and no output files unless it leads.
TrainOptions optionsOfRank(TrainOptions options, Ranks &ranks);

/// A hash of the names and the elements.
uint64_t fingerprint(const Model &model);

/// Fails unless all ranks are about to take the same steps, from the same model on the same data.
void requireOneRun(Ranks &ranks, const TrainOptions &options, const RunRecord &record, uint64_t model);

} // namespace gradus
