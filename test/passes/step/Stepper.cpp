#include "test/passes/step/Stepper.h"

#include "ir/Parser.h"
#include "ir/Printer.h"
#include "ir/Verifier.h"

#include <gtest/gtest.h>

namespace gradus::test {

Tensor tensorOf(DType dtype, ArrayRef<int64_t> sizes, const Numbers &values) {
  return Tensor::of(dtype, sizes, std::vector<Scalar>(values.begin(), values.end()));
}

Numbers numbersOf(const Tensor &tensor) {
  Numbers numbers;
  for (int64_t i = 0; i < tensor.numel(); ++i)
    numbers.push_back(tensor.get(i).toDouble());
  return numbers;
}

void expectNear(const Numbers &actual, const Numbers &expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_NEAR(actual[i], expected[i], tolerance) << "at " << i;
}

std::string failureOf(function_ref<void()> work) { return llvm::toString(guarded(work)); }

Stepper::Stepper(const std::string &text, const Tensors &model, const std::vector<Tensors> &batches, StepOptions given,
                 const std::vector<MicroBatch> &positions, StringRef backendName)
    : backend(throwIf(createBackend(backendName, {.threads = 1}))), state(backend->createState()), model(model),
      options(std::move(given)), source(throwIf(readGraph("test.ir", text))) {
  for (const auto &[name, tensor] : model) {
    options.parameters.push_back(name);
    state->set(name, tensor);
  }
  std::vector<StepVariant> wanted;
  for (auto [index, batch] : llvm::enumerate(batches))
    wanted.push_back({bindingsFor(batch), positions.empty() ? MicroBatch::Any : positions[index]});
  for (std::unique_ptr<Graph> &graph : throwIf(buildSteps(*source, wanted, options)))
    variants.push_back(compile(std::move(graph)));
}

Bindings Stepper::bindingsFor(const Tensors &batch) const {
  Bindings bindings{.training = true};
  for (const Tensors *tensors : {&model, &batch})
    for (const auto &[name, tensor] : *tensors)
      bindings.tensors[name] = Type::of(tensor);
  return bindings;
}

Stepper::Variant Stepper::compile(std::unique_ptr<Graph> graph) {
  throwIf(verify(*graph));
  Variant variant{.results = throwIf(StepResults::of(*graph))};
  llvm::raw_string_ostream out(variant.text);
  print(*graph, out);
  for (const StateTensor &added : throwIf(declaredState(*graph)))
    if (!state->contains(added.name))
      state->set(added.name, added.initialValue([&](StringRef name) { return state->get(name); }));
  for (const Value *input : graph->body().inputs())
    if (!state->contains(input->name))
      variant.feeds.push_back(input->name);
  variant.program = throwIf(backend->compile(std::move(graph), *state));
  return variant;
}

StepReport Stepper::run(const Variant &variant, const Tensors &batch) {
  std::vector<Tensor> feeds;
  for (const std::string &name : variant.feeds)
    feeds.push_back(batch.at(name));
  return variant.results.read(throwIf(variant.program->run(feeds)));
}

StepReport Stepper::run(const Tensors &batch, size_t variant) { return run(variants[variant], batch); }

double Stepper::evaluate(const Tensors &batch) {
  return run(compile(throwIf(buildEvaluation(*source, bindingsFor(batch), options))), batch).loss;
}

} // namespace gradus::test
