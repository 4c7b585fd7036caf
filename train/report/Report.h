#pragma once

#include "ir/Support.h"

#include <array>

namespace gradus {

/// A number under its key in the log: `valid.test.loss`, `train.accuracy`.
struct Score {
  std::string key;
  double value;
};

/// What a run says about the steps since its last report.
struct Report {
  /// The steps done.
  int64_t step = 0;
  double epochs = 0;
  double loss = 0;
  /// NaN where a step written by hand does not report it.
  double learningRate = 0;
  double lossScale = 1;
  int64_t skipped = 0;
  /// The parameter whose gradient made the first of these steps skip its update, if one did.
  std::string overflowed;
  /// The graph's other results on the training batches, then all results on each validation set.
  std::vector<Score> scores;

  /// Since the process began.
  double elapsedSeconds = 0;
  /// Spent on these steps, without validation and checkpoints.
  double runSeconds = 0;
  double dataSeconds = 0;
  double samplesPerSecond = 0;
  /// Forward, backward and update.
  std::optional<std::array<double, 3>> phaseSeconds;

  /// Whether this is only due to a stop, so that a run never stopped has no such report.
  bool isExtra = false;
};

/// One line of strict JSON, without its line break.
std::string toJson(const Report &report);
/// The step, the curves' values and `isExtra` of such a line.
std::optional<Report> reportFromJson(StringRef line);

} // namespace gradus
