#pragma once

#include "interpreter/Backend.h"
#include "passes/step/Step.h"

#include <map>

namespace gradus::test {

using Tensors = std::map<std::string, Tensor>;
using Numbers = std::vector<double>;

Tensor tensorOf(DType dtype, ArrayRef<int64_t> sizes, const Numbers &values);
inline Tensor floats(const Numbers &values) { return tensorOf(DType::Float, {int64_t(values.size())}, values); }
inline Tensor longs(const Numbers &values) { return tensorOf(DType::Long, {int64_t(values.size())}, values); }
Numbers numbersOf(const Tensor &tensor);
void expectNear(const Numbers &actual, const Numbers &expected, double tolerance = 1e-6);

/// Trains a graph a batch at a time. Bad input throws a `Diagnostic`.
class Stepper {
public:
  /// Every tensor of `model` is a parameter. There is one variant for each batch, of that batch's sizes.
  Stepper(const std::string &text, const Tensors &model, const std::vector<Tensors> &batches, StepOptions options,
          const std::vector<MicroBatch> &positions = {}, StringRef backendName = "reference");

  StepReport run(const Tensors &batch, size_t variant = 0);
  Numbers operator[](StringRef name) const { return numbersOf(state->get(name)); }
  /// The loss of the evaluation graph.
  double evaluate(const Tensors &batch);
  std::string printed(size_t variant = 0) const { return variants[variant].text; }

  std::unique_ptr<Backend> backend;
  std::unique_ptr<State> state;

private:
  struct Variant {
    std::string text;
    std::vector<std::string> feeds;
    StepResults results;
    std::unique_ptr<Program> program;
  };

  Variant compile(std::unique_ptr<Graph> graph);
  static StepReport run(const Variant &variant, const Tensors &batch);
  Bindings bindingsFor(const Tensors &batch) const;

  Tensors model;
  StepOptions options;
  std::unique_ptr<Graph> source;
  std::vector<Variant> variants;
};

/// The message of the `Diagnostic` that `work` throws; empty if it throws none.
std::string failureOf(function_ref<void()> work);

} // namespace gradus::test
