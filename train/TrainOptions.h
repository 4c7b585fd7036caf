#pragma once

#include "train/SessionOptions.h"

#include <chrono>

namespace gradus {

using Clock = std::chrono::steady_clock;
inline double secondsOf(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

/// What `docs/gradus-train.md` describes. Paths that are empty are not used.
struct TrainOptions : SessionOptions {
  // Tensor files, each `[NAME=]PATH`.
  std::vector<std::string> dataFiles;
  std::map<std::string, std::vector<std::string>> validationFiles;

  std::optional<int64_t> batchSize;
  bool dropLast = false;
  bool shuffle = true;
  /// Decides the length of a run that has no `steps`.
  int64_t epochs = 1;
  std::optional<int64_t> stopAfter;

  /// Without it, each epoch's end is reported.
  std::optional<int64_t> reportEvery;
  /// Needs `backend.profile`.
  bool reportPhases = false;
  /// What elapsed times count from.
  Clock::time_point start = Clock::now();
  /// As in `api::Host`.
  bool ownsProcess = false;

  std::string checkpointDirectory;
  /// Without it, checkpoints are written by the clock.
  std::optional<int64_t> checkpointEvery;
  bool resume = false;

  std::string savePath;
  std::string logPath;
  std::string stepPath;
  /// Makes the run write the cuda backend's kernels there, and take no step.
  std::string ptxDirectory;
  std::string plotPath;
  /// Needs `backend.profile`.
  std::string tracePath;
};

} // namespace gradus
