#pragma once

#include "interpreter/Backend.h"
#include "passes/step/StepOptions.h"

#include <map>

namespace gradus {

/// The most batches in a run, which keeps all counts exact in a `double`.
inline constexpr int64_t MaxBatches = int64_t{1} << 53;

/// Values by the names of their options, such as `--lr`.
using OptionValues = std::map<std::string, std::string>;

/// What any training has, wherever its batches come from. Paths that are empty are not used.
struct SessionOptions {
  /// Of the current version.
  std::shared_ptr<const Graph> graph;
  /// Whether `graph` is no longer what its source says.
  bool isGraphEdited = false;
  /// Makes the tensors that the files lack.
  std::shared_ptr<const Graph> initGraph;
  /// Replaces `graph` in validation.
  std::shared_ptr<const Graph> validationGraph;
  llvm::StringMap<std::string> settings;

  // Tensor files, each `[NAME=]PATH`.
  std::vector<std::string> parameterFiles;
  std::vector<std::string> bufferFiles;
  /// Other names for tensors.
  llvm::StringMap<std::string> ties;
  /// A checkpoint, or its directory, whose model starts this run.
  std::string forkFrom;

  /// The length of the run.
  std::optional<int64_t> steps;
  /// The session fills in `parameters`, `isStepFed`, `ranks` and the schedule's length.
  StepOptions step;
  /// `step` in the user's words, which must be the same on resuming.
  OptionValues description;

  std::string backendName = "cpu";
  BackendOptions backend;
  /// The number of workers that update without locks; 0 for one worker with all threads.
  unsigned hogwild = 0;
};

} // namespace gradus
