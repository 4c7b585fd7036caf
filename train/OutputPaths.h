#pragma once

#include "train/TrainOptions.h"
#include "train/files/Overwriting.h"

namespace gradus {

/// The files that the run reads, and those that it writes.
std::vector<FileRole> inputsOf(const TrainOptions &options);
std::vector<FileRole> outputsOf(const TrainOptions &options);

/// Refuses, before any work, an output that cannot be written, or that would replace an input or another output. Only
/// `--save` may replace the files that the model came from. Throws a `Diagnostic`.
void checkOutputPaths(const TrainOptions &options);

/// Whether a file of the run goes to standard output.
bool writesToStandardOutput(const TrainOptions &options);

} // namespace gradus
