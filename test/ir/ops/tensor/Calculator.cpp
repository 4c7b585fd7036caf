#include "test/ir/ops/tensor/Calculator.h"

#include "passes/Autodiff.h"
#include "passes/Simplify.h"

namespace gradus {

static Doubles elementsOf(const Tensor &tensor) {
  Doubles values;
  for (int64_t position = 0; position < tensor.numel(); ++position)
    values.push_back(tensor.get(position).toDouble());
  return values;
}

Calculator::Calculator() {
  builder.effects.randomKey = [this] { return builder.constant(randomKey++, DType::Long); };
  builder.effects.assign = [](Val, Val) {};
}

Val Calculator::tensor(const Doubles &values, DType dtype, const std::optional<Ints> &sizes) {
  std::vector<Scalar> elements(values.begin(), values.end());
  return program.input(gradus::format("x{0}", program.inputs.size()),
                       Tensor::of(dtype, sizes.value_or(Ints(1, values.size())), elements));
}

/// A copy of `graph` that computes `result` alone.
static std::unique_ptr<Graph> graphFor(Graph &graph, Val result) {
  graph.body().terminator().setInputs({result.value()});
  std::unique_ptr<Graph> copy = graph.clone();
  throwIf(simplify(*copy));
  return copy;
}

Tensor Calculator::run(Val result) { return resultsOf(*graphFor(*program.graph, result), program.inputs).front(); }

Doubles Calculator::valuesOf(Val result) { return elementsOf(run(result)); }

Doubles Calculator::gradientOf(Val result, Val input) {
  std::unique_ptr<Graph> graph = graphFor(*program.graph, reduceAll(result, Combine::Add));
  throwIf(autodiff(*graph, {input.value()->name}));
  for (const Node &node : graph->body().nodes())
    if (node.kind() == GradientMarker) {
      graph->body().terminator().setInputs({node.input(1)});
      return elementsOf(resultsOf(*graph, program.inputs).front());
    }
  return {};
}

} // namespace gradus
