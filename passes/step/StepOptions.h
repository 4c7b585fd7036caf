#pragma once

#include "passes/MixedPrecision.h"

#include <map>

namespace gradus {

/// The factor on the learning rate, as a function of t, the number of steps done.
struct Schedule {
  enum class Kind : uint8_t {
    Constant,
    Cosine,      ///< (1 + cos(pi t / totalSteps)) / 2
    Step,        ///< gamma ^ floor(t / period)
    Exponential, ///< gamma ^ t
    Inverse,     ///< (1 + gamma t) ^ -power
    Polynomial,  ///< max(1 - t / totalSteps, 0) ^ power
  };

  Kind kind = Kind::Constant;
  int64_t period = 1;
  double gamma = 1;
  double power = 1;
  /// The length of the whole run, which the trainer fills in if it `needsLength`.
  int64_t totalSteps = 0;
  /// Multiplies by min((t + 1) / warmup, 1), unless it is 0.
  int64_t warmup = 0;

  bool needsLength() const { return kind == Kind::Cosine || kind == Kind::Polynomial; }
};

/// Another rate or decay for the parameters whose names match. For each of the two, the last group that sets it wins.
struct ParameterGroup {
  std::string glob;
  std::optional<double> learningRate;
  std::optional<double> weightDecay;
};

/// The arguments of `torch.optim`. What is not set takes its default for the kind.
struct OptimizerOptions {
  enum class Kind : uint8_t { Sgd, Adam, AdamW, Adagrad, None };

  Kind kind = Kind::Sgd;
  std::optional<double> learningRate;
  std::optional<double> weightDecay;
  std::optional<double> epsilon;
  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
  double beta1 = 0.9;
  double beta2 = 0.999;
  std::optional<double> maxGradientNorm;
  Schedule schedule;
  std::vector<ParameterGroup> groups;
  /// Makes the rate the state `gradus.lr`, which starts as `baseRate` and which the caller may change between steps.
  bool isRateInState = false;

  double baseRate() const { return learningRate.value_or(kind == Kind::Adagrad ? 1e-2 : 1e-3); }
  double baseWeightDecay() const { return weightDecay.value_or(kind == Kind::AdamW ? 1e-2 : 0); }
  double effectiveEpsilon() const { return epsilon.value_or(kind == Kind::Adagrad ? 1e-10 : 1e-8); }
};

struct LossScaleOptions {
  enum class Kind : uint8_t { None, Static, Dynamic };

  Kind kind = Kind::None;
  double initial = 128;
  /// A dynamic scale doubles after this many clean steps in a row.
  int64_t growthInterval = 1000;
  /// What a dynamic scale gains on each of the other clean steps.
  double increment = 0;
  double floor = 0x1p-14;
  double ceiling = 0x1.fffffep127;
};

/// Which of a step's micro-batches a graph is for. Without accumulation all three are the same.
enum class MicroBatch : uint8_t {
  Any,   ///< The graph counts them itself, and predicates the update. Slower, but one graph is the whole step.
  Early, ///< Only adds to the sums.
  Last,  ///< Updates, and clears the sums.
};

/// A parameter that some of a run's steps have a gradient in.
struct Reach {
  Type type;
  /// Whether every run of every step reaches it.
  bool isAlways = false;

  bool operator==(const Reach &) const = default;
};
using Reaches = std::map<std::string, Reach>;

struct StepOptions {
  /// The names, as in `Bindings::tensors`, of the tensors that may be trained. The others are never updated.
  std::vector<std::string> parameters;
  /// Globs of the parameters to leave alone.
  std::vector<std::string> frozen;
  /// Empty for the graph's first result.
  std::string lossName;
  MixedPrecisionOptions precision;
  /// With `Kind::None` the graph already is a whole step.
  OptimizerOptions optimizer;
  LossScaleOptions lossScale;
  /// The number of batches that make one update.
  int64_t microBatches = 1;
  /// The initial value of `gradus.seed`.
  int64_t seed = 0;
  /// For Hogwild: `gradus.step` is a feed, which the caller draws from one atomic counter, and is not written.
  bool isStepFed = false;
  /// As in `autodiff`, for a step that can allocate nothing.
  bool boundsTapes = false;
  /// How many will share out a training step's batch.
  int64_t ranks = 1;
};

} // namespace gradus
