#pragma once

#include "train/Checkpoint.h"

namespace gradus {

/// The graph's hash among a record's options.
inline constexpr const char *GraphKey = "the graph";

/// A model in training: the backend, the state that it holds, and the record that a checkpoint keeps. `gradus-train`
/// feeds it from files, and the library from the caller's memory. Every failure throws a `Diagnostic`.
class Session {
public:
  /// Has no model until `load`.
  explicit Session(SessionOptions given);

  /// Replaces the whole state, which no program may be using.
  void load(Model model);
  /// For the steps that are built from now on.
  void setGraph(std::shared_ptr<const Graph> graph, bool isEdited);
  void setLength(int64_t totalSteps);

  /// Fills in the record's options, which `continueFrom` compares and a checkpoint keeps.
  void describe();
  /// Refuses a checkpoint of a run with other options.
  void requireSameRun(const Checkpoint &checkpoint) const;
  /// Refuses a checkpoint with other parameters or buffers than the loaded model, unless that has no tensors.
  void requireSameModel(const Checkpoint &checkpoint) const;
  /// Takes over the record of the checkpoint whose model was loaded.
  void continueFrom(Checkpoint &checkpoint);

  struct Steps {
    std::vector<StepGraph> graphs;
    Reaches reaches;
  };
  /// Steps that can take turns with those declared so far. Changes nothing. They last until `setGraph`.
  Steps buildSteps(ArrayRef<StepVariant> variants) const;
  /// Adds the state that the steps need. Gives false if steps that were declared earlier must be built again.
  bool declare(const Steps &steps);
  /// The same for all steps that the run will have. A checkpoint must hold all their state.
  void declareAll(const Steps &steps);

  /// Gives false if steps that were declared earlier must be built again.
  bool setLearningRate(double rate);

  /// Under accumulation, the batches that have gone into the next step.
  int64_t batchesIntoStep() const;

  const SessionOptions &options() const { return settled; }
  /// For the model alone, with the values that it was loaded with.
  const Bindings &bindings() const { return modelBindings; }
  Backend &backend() const { return *engine; }
  RunState &state() const { return *runState; }

  RunRecord record;

private:
  SessionOptions settled;
  Bindings modelBindings;
  Reaches reaches;
  std::string resumedFrom;
  std::unique_ptr<Backend> engine;
  std::unique_ptr<RunState> runState;
};

} // namespace gradus
