#include "train/RunGraph.h"

#include "passes/Autodiff.h"
#include "passes/step/StepState.h"
#include "upgraders/Upgrade.h"

#include "llvm/ADT/StringSet.h"

#include <chrono>

namespace gradus {
namespace {

class GraphRun {
public:
  GraphRun(llvm::StringMap<Tensor> tensors, Bindings bindings, const RunOptions &options)
      : tensors(std::move(tensors)), bindings(std::move(bindings)), options(options) {}

  RunResults run(std::unique_ptr<Graph> graph, Backend &backend) {
    throwIf(upgrade(*graph));
    addMissingState(*graph);
    for (const Value *input : graph->body().inputs())
      if (std::optional<std::string> name = bindings.tensorFor(input->name))
        arguments.insert(*name);
    std::vector<std::string> parameters = resolveGradientNames();
    throwIf(mixedPrecision(*graph, bindings, options.precision,
                           {.honourRequiresGrad = !parameters.empty(), .forcedGradients = parameters}));
    if (!parameters.empty())
      throwIf(autodiff(*graph, parameters));

    for (const Value *result : graph->body().results())
      results.outputs.push_back({result->name});
    returnGradients(graph->body());
    execute(std::move(graph), backend);
    if (!parameters.empty())
      nameGradientsAsAsked(parameters);
    return std::move(results);
  }

private:
  void addInput(StringRef name, const Tensor &tensor) {
    tensors[name] = tensor;
    bindings.tensors[name] = Type::of(tensor);
  }

  void addMissingState(const Graph &graph) {
    auto lookUp = [&](StringRef name) {
      std::optional<std::string> found = bindings.tensorFor(name);
      if (!found)
        throw Diagnostic({}, gradus::format("no input file has a tensor named '{0}'", name));
      return tensors.lookup(*found);
    };
    for (const StateTensor &state : throwIf(declaredState(graph)))
      if (!tensors.contains(state.name))
        addInput(state.name, state.initialValue(lookUp));
    if (!tensors.contains(RandomKeyName))
      addInput(RandomKeyName, Tensor::full(DType::Long, {}, options.seed));
    bindings.values = tensors;
  }

  std::vector<std::string> resolveGradientNames() const {
    std::vector<std::string> parameters;
    for (const std::string &name : options.gradients) {
      std::optional<std::string> found = bindings.tensorFor(name);
      if (!found)
        throw Diagnostic(
            {}, gradus::format("cannot differentiate in '{0}': no input file has a tensor of that name", name));
      if (DType dtype = tensors.lookup(*found).dtype(); !isFloating(dtype))
        throw Diagnostic(
            {}, gradus::format("cannot differentiate in '{0}': it holds {1}, which is not floating", name, dtype));
      parameters.push_back(*found);
    }
    return parameters;
  }

  /// Makes each marked gradient a result, after the graph's own.
  void returnGradients(Block &body) {
    for (const Node &node : body.nodes()) {
      if (node.kind() != GradientMarker)
        continue;
      results.gradients.push_back({node.input(0)->name});
      body.terminator().addInput(node.input(1));
    }
  }

  void execute(std::unique_ptr<Graph> graph, Backend &backend) {
    std::unique_ptr<State> state = backend.createState();
    for (const Node &node : graph->body().nodes()) {
      if (node.primitive() != Primitive::Write)
        continue;
      results.written.push_back({node.input(0)->name});
      state->set(node.input(0)->name, tensors.lookup(node.input(0)->name));
    }
    std::vector<Tensor> feeds;
    for (const Value *input : graph->body().inputs()) {
      // Over many runs it pays to move a module's attributes into layouts of their own.
      if (options.repeats && !arguments.contains(input->name))
        state->set(input->name, tensors.lookup(input->name));
      if (!state->contains(input->name))
        feeds.push_back(tensors.lookup(input->name));
    }
    // What the state moves is then in memory only once.
    tensors.clear();
    bindings.values.clear();

    std::unique_ptr<Program> program = throwIf(backend.compile(std::move(graph), *state));
    ArrayRef<Tensor> values = throwIf(program->run(feeds));
    for (auto [result, value] : llvm::zip_equal(llvm::concat<NamedTensor>(results.outputs, results.gradients), values))
      result.tensor = value.clone();
    for (NamedTensor &input : results.written)
      input.tensor = state->get(input.name);

    for (int64_t repeat = 0; repeat < options.repeats; ++repeat) {
      auto start = std::chrono::steady_clock::now();
      throwIf(program->run(feeds).takeError());
      results.seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  }

  /// An input that the loss does not reach gets zeros.
  void nameGradientsAsAsked(ArrayRef<std::string> parameters) {
    llvm::StringMap<Tensor> computed;
    for (const NamedTensor &gradient : std::exchange(results.gradients, {}))
      computed[gradient.name] = gradient.tensor;
    for (auto [asked, parameter] : llvm::zip_equal(options.gradients, parameters)) {
      Type input = bindings.tensors.lookup(parameter);
      Tensor gradient = computed.lookup(parameter);
      results.gradients.push_back({asked, gradient ? gradient : Tensor::full(input.dtype(), input.sizes(), 0)});
    }
  }

  llvm::StringMap<Tensor> tensors;
  Bindings bindings;
  /// The tensors that the graph as written takes as inputs.
  llvm::StringSet<> arguments;
  const RunOptions &options;
  RunResults results;
};

} // namespace

Expected<RunResults> runGraph(std::unique_ptr<Graph> graph, llvm::StringMap<Tensor> tensors, Bindings bindings,
                              Backend &backend, const RunOptions &options) {
  RunResults results;
  GraphRun run(std::move(tensors), std::move(bindings), options);
  if (Error failure = guarded([&] { results = run.run(std::move(graph), backend); }))
    return failure;
  return results;
}

} // namespace gradus
