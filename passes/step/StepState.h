#pragma once

#include "passes/Specialize.h"

namespace gradus {

/// Starts the name of every input that a pass adds.
inline constexpr StringRef StatePrefix = "gradus.";
/// The number of steps done, taken or skipped: a 0-d `Long`.
inline constexpr StringRef StepCounterName = "gradus.step";
/// A 0-d `Double`, in a step whose learning rate the caller may change.
inline constexpr StringRef RateName = "gradus.lr";
/// A 0-d `Long`, in a step that draws random numbers.
inline constexpr StringRef SeedName = "gradus.seed";

/// An input that the graph gives a value for when no file has one:
///   = gradus::initial_value[fill=0.](%gradus.momentum.fc.weight)
///   = gradus::initial_copy(%gradus.master.fc.weight, %fc.weight)
struct StateTensor {
  std::string name;
  Type type;
  Scalar fill;
  /// For master weights: the input that this one starts as a converted copy of.
  std::string copyOf;

  /// `lookUp` gives the tensor named `copyOf`; if it gives none, so does this. Large zeros take no memory until they
  /// are written. Throws `std::bad_alloc`.
  Tensor initialValue(function_ref<Tensor(StringRef)> lookUp) const;
};

/// The state that a graph declares, as parsed or after any pass before `decompose`. To run such a graph, give each of
/// these that no file holds its `type` in the bindings and its `initialValue`.
Expected<std::vector<StateTensor>> declaredState(const Graph &graph);

/// What one run of a step says about itself.
struct StepReport {
  /// Of this batch, unscaled.
  double loss = 0;
  /// Those that this step used. A step written by hand need not report its rate.
  std::optional<double> learningRate;
  double lossScale = 1;
  /// The updates skipped so far.
  int64_t skipped = 0;
  /// If this run skipped its update: the first parameter, in the backward pass, whose gradient was not finite.
  StringRef overflowed;
  /// If the run cannot go on: why, as a clause for "diverged at step N: ...".
  std::string divergence;
};

/// Tells which result of a step or of an evaluation graph is what, from its `gradus::report` nodes. The loss is first.
class StepResults {
public:
  /// Takes a specialized graph.
  static Expected<StepResults> of(const Graph &graph);

  /// Allocates nothing unless the run has diverged. The report refers to this object.
  StepReport read(ArrayRef<Tensor> results) const;

  /// Another result of the user's graph that has one element, such as an accuracy.
  struct Metric {
    std::string name;
    unsigned position;
  };
  ArrayRef<Metric> metrics() const { return others; }
  /// Null if there is none of this name.
  const Metric *findMetric(StringRef name) const;

  /// A result that a pass has added, and what its values stand for if they number a list.
  struct Reported {
    unsigned position = 0;
    std::vector<std::string> labels;
  };
  /// Null if the step has none of this name.
  const Reported *find(StringRef name) const {
    return reserved.contains(name) ? &reserved.find(name)->second : nullptr;
  }

private:
  friend void transcribe(class Archive &, StepResults &);

  llvm::StringMap<Reported> reserved;
  std::vector<Metric> others;
};

} // namespace gradus
