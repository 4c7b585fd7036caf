// Graph text, through the parser, the verifier, the printer and every pass.

#include "ir/Drawing.h"
#include "ir/Parser.h"
#include "ir/Printer.h"
#include "ir/Verifier.h"
#include "passes/Decompose.h"
#include "passes/PassRunner.h"
#include "passes/Simplify.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Plan.h"
#include "passes/step/Step.h"
#include "test/fuzz/Fuzzing.h"
#include "upgraders/Upgrade.h"

#include "llvm/Support/xxhash.h"

namespace gradus::fuzzing {
namespace {

/// A graph that expands further goes through no more passes: it would only take time.
constexpr size_t MaxFuzzedNodes = 1000;

/// Settings that follow from the text, so that a finding is just a graph.
class Choices {
public:
  explicit Choices(StringRef text) : bits(llvm::xxh3_64bits(text)) {}

  template <class T> T among(std::initializer_list<T> all) {
    return all.begin()[std::exchange(bits, bits / all.size()) % all.size()];
  }

private:
  uint64_t bits;
};

std::string textOf(const Graph &graph) {
  std::string text;
  llvm::raw_string_ostream out(text);
  print(graph, out);
  return text;
}

void checkPrinting(const Graph &graph) {
  std::string text = textOf(graph);
  Expected<std::unique_ptr<Graph>> again = readGraph("printed", text);
  require(static_cast<bool>(again), "what is printed can be read: " + llvm::toString(again.takeError()));
  require(textOf(**again) == text, "printing is stable:\n" + text);
}

void checkValid(const Graph &graph) {
  std::string fault = llvm::toString(verify(graph));
  require(fault.empty(), "a pass leaves a valid graph: " + fault);
}

/// Inputs have the types that they declare, or else a small one.
Bindings bindingsFor(const Graph &graph) {
  Bindings bindings{.useDeclaredTypes = true};
  for (const Value *input : graph.body().inputs())
    if (const Type &type = input->type; type.is(Type::Kind::Tensor))
      bindings.tensors[input->name] =
          Type::tensor(type.info().dtype.value_or(DType::Float), type.info().sizes.value_or(Ints{2, 3}));
  return bindings;
}

StepOptions stepOptionsFor(const Graph &specialized, Choices &choices) {
  using Optimizer = OptimizerOptions::Kind;
  StepOptions options;
  for (const Value *input : specialized.body().inputs())
    options.parameters.push_back(input->name);
  options.precision.precision = choices.among({DType::Float, DType::Float, DType::BFloat16, DType::Half});
  if (options.precision.precision == DType::Half)
    options.lossScale.kind = LossScaleOptions::Kind::Dynamic;
  options.optimizer.kind = choices.among(
      {Optimizer::Sgd, Optimizer::Sgd, Optimizer::Sgd, Optimizer::Adam, Optimizer::Adagrad, Optimizer::None});
  if (options.optimizer.kind != Optimizer::None)
    options.microBatches = choices.among({1, 1, 1, 2});
  options.isStepFed = options.microBatches == 1 && choices.among({false, false, false, true});
  return options;
}

/// Makes the sum of the results the first result, so that any graph has a loss.
void addLoss(Graph &graph) {
  Block &body = graph.body();
  SmallVector<Value *> results(body.results());
  Value *loss = nullptr;
  auto call = [&](StringRef kind, ArrayRef<Value *> inputs) {
    Node &node = body.insert(kind);
    node.setInputs(inputs);
    return node.addOutput(Type());
  };
  for (Value *result : results)
    if (result->type.is(Type::Kind::Tensor))
      loss = loss ? call("aten::add", {loss, call("aten::sum", result)}) : call("aten::sum", result);
  if (loss)
    results.insert(results.begin(), loss);
  body.terminator().setInputs(results);
}

void lowerToKernels(Graph &graph, Choices &choices) {
  Target target{.vectorBytes = choices.among({16, 32, 64}), .threads = choices.among({1U, 2U, 5U})};
  StateLayouts state;
  for (const Node &node : graph.body().nodes())
    if (node.primitive() == Primitive::Write)
      state.try_emplace(node.input(0)->name);
  throwIf(decompose(graph));
  if (countNodes(graph) > MaxFuzzedNodes)
    return;
  throwIf(simplify(graph));
  checkValid(graph);
  throwIf(chooseLayouts(graph, target, state));
  throwIf(fuse(graph, state));
  throwIf(planMemory(graph, target, state));
  checkValid(graph);
}

void fuzz(StringRef text) {
  enum class Route : uint8_t { Print, Run, Train, Evaluate };
  capMemory();
  Choices choices(text);
  Route route = choices.among(
      {Route::Print, Route::Run, Route::Run, Route::Run, Route::Train, Route::Train, Route::Train, Route::Evaluate});
  std::unique_ptr<Graph> source = throwIf(readGraph("input", text.str()));
  if (route == Route::Print) {
    checkPrinting(*source);
    draw(*source, llvm::nulls());
  }
  throwIf(upgrade(*source));
  Bindings bindings = bindingsFor(*source);
  std::unique_ptr<Graph> graph = source->clone();
  throwIf(specialize(*graph, bindings));
  if (countNodes(*graph) > MaxFuzzedNodes)
    return;
  checkValid(*graph);
  if (route == Route::Print)
    return checkPrinting(*graph);

  if (route != Route::Run) {
    StepOptions options = stepOptionsFor(*graph, choices);
    addLoss(*source);
    graph = route == Route::Train ? std::move(throwIf(buildSteps(*source, StepVariant{bindings}, options)).front())
                                  : throwIf(buildEvaluation(*source, bindings, options));
    checkValid(*graph);
  }
  lowerToKernels(*graph, choices);
}

} // namespace
} // namespace gradus::fuzzing

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  gradus::fuzzing::succeeds([&] { gradus::fuzzing::fuzz({reinterpret_cast<const char *>(data), size}); });
  return 0;
}
