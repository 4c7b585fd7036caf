#include "test/passes/FiniteDifferences.h"

#include "interpreter/reference/Walker.h"
#include "passes/Autodiff.h"
#include "passes/Decompose.h"
#include "passes/Simplify.h"

#include <map>

namespace gradus {
namespace {

std::map<std::string, Tensor> gradientsOf(const TestProgram &program, ArrayRef<std::string> parameters) {
  std::unique_ptr<Graph> graph = program.graph->clone();
  throwIf(autodiff(*graph, parameters));
  std::vector<std::string> names;
  graph->body().terminator().setInputs({});
  for (const Node &node : graph->body().nodes()) {
    if (node.kind() == GradientMarker) {
      names.push_back(node.input(0)->name);
      graph->body().terminator().addInput(node.input(1));
    }
  }
  // As a backend does, so that every formula also tests these passes.
  throwIf(decompose(*graph));
  throwIf(simplify(*graph));
  std::map<std::string, Tensor> gradients;
  for (auto [name, gradient] : llvm::zip_equal(names, resultsOf(*graph, program.inputs)))
    gradients[name] = gradient;
  return gradients;
}

Tensor moved(const Tensor &x, const Tensor &direction, double distance) {
  Tensor result(x.dtype(), x.sizes());
  for (int64_t i = 0; i < x.numel(); ++i)
    result.set(i, x.get(i).toDouble() + distance * direction.get(i).toDouble());
  return result;
}

} // namespace

Val TestProgram::input(std::string name, Tensor value) {
  inputs.push_back(value);
  return builder[graph->body().addInput(Type::of(value), std::move(name))];
}

void TestProgram::returnWeightedSum(const Vals &results) {
  Val total = builder.constant(0, DType::Double);
  for (auto [index, result] : llvm::enumerate(results)) {
    if (!isFloating(result.dtype()))
      continue;
    Val flat = convert(reshape(result, {result.numel()}), DType::Double);
    Val weights = sin(convert(indicesAlong(flat, 0), DType::Double) * 1.3 + (0.7 + index));
    total = total + reduceAll(flat * weights, Combine::Add);
  }
  graph->body().terminator().addInput(total.value());
}

Tensor uniformTensor(std::mt19937 &random, DType dtype, ArrayRef<int64_t> sizes, double low, double high) {
  Tensor tensor(dtype, sizes);
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    double value = low + (high - low) * (random() * 0x1p-32);
    tensor.set(i, isFloating(dtype) ? value : std::floor(value));
  }
  return tensor;
}

std::vector<Tensor> resultsOf(const Graph &graph, ArrayRef<Tensor> inputs) {
  std::unique_ptr<Graph> copy = graph.clone();
  throwIf(decompose(*copy));
  return Walker(*copy, {}).run(inputs).results;
}

SlopeComparison compareWithFiniteDifferences(const TestProgram &program, ArrayRef<std::string> parameters,
                                             std::mt19937 &random, Accuracy accuracy) {
  std::map<std::string, Tensor> gradients;
  if (Error failure = guarded([&] { gradients = gradientsOf(program, parameters); }))
    return {llvm::toString(std::move(failure))};

  auto lossAt = [&](ArrayRef<Tensor> inputs) { return resultsOf(*program.graph, inputs)[0].get(0).toDouble(); };
  double loss = lossAt(program.inputs);
  SlopeComparison comparison;
  for (auto [input, x] : llvm::zip_equal(program.graph->body().inputs(), program.inputs)) {
    if (!llvm::is_contained(parameters, input->name))
      continue;
    Tensor direction = uniformTensor(random, DType::Double, x.sizes(), -1, 1);
    std::vector<Tensor> inputs = program.inputs;
    inputs[input->index()] = moved(x, direction, accuracy.step);
    double right = (lossAt(inputs) - loss) / accuracy.step;
    inputs[input->index()] = moved(x, direction, -accuracy.step);
    double left = (loss - lossAt(inputs)) / accuracy.step;
    double expected = (left + right) / 2, actual = 0;
    if (std::fabs(right - left) > 0.1 * (1 + std::min(std::fabs(left), std::fabs(right))))
      continue;

    if (const Tensor &gradient = gradients[input->name]) {
      if (gradient.sizes() != x.sizes() || gradient.dtype() != x.dtype())
        return {gradus::format("the gradient of {0} has another type", input->name)};
      for (int64_t i = 0; i < x.numel(); ++i)
        actual += gradient.get(i).toDouble() * direction.get(i).toDouble();
    }
    if (!(std::fabs(actual - expected) <= accuracy.tolerance * (1 + std::fabs(expected) + std::fabs(loss))))
      comparison.mismatch +=
          gradus::format("the slope in {0} is {1:e}, but the gradient gives {2:e}. ", input->name, expected, actual);
    if (expected != 0)
      comparison.sloped.push_back(input->name);
  }
  return comparison;
}

} // namespace gradus
