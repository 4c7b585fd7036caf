#pragma once

#include "ir/Primitives.h"

#include <random>

namespace gradus {

/// A specialized graph under construction, with a value for each input.
struct TestProgram {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Builder builder{graph->body()};
  std::vector<Tensor> inputs;

  Val input(std::string name, Tensor value);
  /// Returns a sum of the elements of the floating `results`, each with another weight.
  void returnWeightedSum(const Vals &results);
};

Tensor uniformTensor(std::mt19937 &random, DType dtype, ArrayRef<int64_t> sizes, double low, double high);

/// The results of a copy of `graph`, decomposed and not simplified. Throws a `Diagnostic`.
std::vector<Tensor> resultsOf(const Graph &graph, ArrayRef<Tensor> inputs);

struct SlopeComparison {
  /// Empty if all agree.
  std::string mismatch;
  /// The inputs in which the loss has a slope.
  std::vector<std::string> sloped;
};

/// The defaults are far above the rounding of a difference in float64, and far below any wrong formula.
struct Accuracy {
  double step = 1e-6;
  double tolerance = 1e-6;
};

/// Compares the gradient that `autodiff` gives for each of `parameters` with a central difference in a random
/// direction.
/// An input is passed over if the loss jumps or bends within the step.
SlopeComparison compareWithFiniteDifferences(const TestProgram &program, ArrayRef<std::string> parameters,
                                             std::mt19937 &random, Accuracy accuracy = {});

} // namespace gradus
