#pragma once

#include "graph.hpp"

namespace gradus::api {

/// Another result of the graph that has one element, such as an accuracy.
struct Metric {
  std::string name;
  double value = 0;
};

struct Evaluation {
  double loss = 0;
  std::vector<Metric> metrics;
};

struct StepResult : Evaluation {
  /// The steps done, taken or skipped. Under `accumulate` only every Nth batch ends one.
  int64_t step = 0;
  /// The updates that loss scaling has skipped so far.
  int64_t skipped = 0;
  /// Those that this step used. The rate is NaN where a step written by hand does not report it.
  double learningRate = 0;
  double lossScale = 1;
};

/// A model in training: its tensors, the optimizer's state, compiled steps, and threads.
///
/// A batch has a tensor for each of `inputNames`: by name, or in that order if no tensor has a name. It is read where
/// it lies. Each set of sizes is compiled when it is first seen.
///
/// Sessions share nothing, so any number may work at once. Calls on one session take turns. In the child of a `fork`
/// every call on an inherited session fails, and destroying it frees nothing.
class GRADUS_API Session {
public:
  /// `graph` computes a loss from one batch. The tensors are copied, and add to those of the options `params`,
  /// `buffers`, `init` and `fork`.
  Session(const Graph &graph, const Options &options, std::span<const TensorView> parameters = {},
          std::span<const TensorView> buffers = {});
  Session(Session &&) noexcept;
  Session &operator=(Session &&) noexcept;
  ~Session();

  /// Trains on one batch. A batch that is refused changes nothing. A run that has diverged is an error.
  StepResult step(std::span<const TensorView> batch);
  /// The loss in evaluation mode. Changes nothing.
  Evaluation evaluate(std::span<const TensorView> batch);
  /// All results of the graph in evaluation mode, flattened. Changes nothing.
  std::vector<Tensor> forward(std::span<const TensorView> batch);
  /// The same for another graph over the session's tensors, such as one that gives the predictions.
  std::vector<Tensor> forward(const Graph &graph, std::span<const TensorView> batch);

  /// The graph's tensor inputs that the model does not supply.
  std::vector<std::string> inputNames() const;
  std::vector<std::string> parameterNames() const;
  std::vector<std::string> bufferNames() const;
  /// A copy of a parameter or a buffer.
  Tensor read(std::string_view name) const;
  /// Replaces the elements of the parameter or buffer of that name, element type and sizes.
  void write(const TensorView &tensor);

  /// Replaces the graph from the next call on. The model, the optimizer's state and the count of steps stay.
  void setGraph(const Graph &graph);
  /// Replaces the option `lr` from the next step on. The schedule still multiplies it, and a `param-group` with a rate
  /// of its own keeps its ratio to it.
  void setLearningRate(double rate);
  int64_t stepsDone() const;

  /// Writes the parameters and buffers as safetensors, as `gradus-train --save` does.
  void save(const std::string &path) const;
  /// Writes the whole state into a directory, as `gradus-train --checkpoint` does.
  void checkpoint(const std::string &directory) const;
  /// Continues bit for bit from a checkpoint, or from the last one in a directory, of a run with the same options.
  /// Its graph must be this session's too, unless `checksGraph` is false.
  void resume(const std::string &path, bool checksGraph = true);

private:
  struct Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace gradus::api
