#pragma once

#include "interpreter/Backend.h"
#include "passes/step/StepOptions.h"

#include <chrono>
#include <map>

namespace gradus {

using Clock = std::chrono::steady_clock;
inline double secondsOf(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

/// Values by the names of their options, such as `--lr`.
using OptionValues = std::map<std::string, std::string>;

/// What `docs/gradus-train.md` describes. Paths that are empty are not used.
struct TrainOptions {
  /// As parsed.
  std::shared_ptr<const Graph> graph;
  /// Makes the tensors that the files lack.
  std::shared_ptr<const Graph> initGraph;
  /// Replaces `graph` in validation.
  std::shared_ptr<const Graph> validationGraph;
  llvm::StringMap<std::string> settings;

  // Tensor files, each `[NAME=]PATH`.
  std::vector<std::string> parameterFiles;
  std::vector<std::string> bufferFiles;
  std::vector<std::string> dataFiles;
  std::map<std::string, std::vector<std::string>> validationFiles;

  std::optional<int64_t> batchSize;
  bool dropLast = false;
  bool shuffle = true;
  /// Without it, `epochs` decides.
  std::optional<int64_t> steps;
  int64_t epochs = 1;
  std::optional<int64_t> stopAfter;

  /// The trainer fills in `parameters`, `isStepFed` and the schedule's length.
  StepOptions step;
  /// `step` in the user's words, which must be the same on resuming.
  OptionValues stepDescription;

  std::string backendName = "cpu";
  BackendOptions backend;
  /// The number of workers that update without locks; 0 for one worker with all threads.
  unsigned hogwild = 0;

  /// Without it, each epoch's end is reported.
  std::optional<int64_t> reportEvery;
  /// Needs `backend.profile`.
  bool reportPhases = false;
  /// What elapsed times count from.
  Clock::time_point start = Clock::now();
  /// For a process that is about to exit: a finished run frees nothing, and keeps its threads, files and lock.
  bool skipsTeardown = false;

  std::string checkpointDirectory;
  /// Without it, checkpoints are written by the clock.
  std::optional<int64_t> checkpointEvery;
  bool resume = false;
  /// A checkpoint, or its directory, whose model starts this run.
  std::string forkFrom;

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
