#include "train/RunGraph.h"

#include "passes/Autodiff.h"
#include "passes/step/StepState.h"
#include "train/BuildLazily.h"
#include "upgraders/Upgrade.h"

#include "llvm/ADT/StringSet.h"

#include <chrono>

namespace gradus {
namespace {

/// Names, each in the graph's order.
struct RunOutline {
  std::vector<std::string> inputs, outputs, written;
  /// The inputs whose gradients are the results after `outputs`.
  std::vector<std::string> gradients;
};
GRADUS_FIELDS(RunOutline, inputs, outputs, written, gradients)

struct RunJob {
  MixedPrecisionOptions precision;
  /// To differentiate in.
  std::vector<std::string> parameters;

  Graphs build(const Graph &source, ArrayRef<Bindings> bindings, RunOutline &outline) const {
    Graphs graphs;
    Graph &graph = *graphs.emplace_back(source.clone());
    throwIf(upgrade(graph));
    throwIf(mixedPrecision(graph, bindings[0], precision,
                           {.honourRequiresGrad = !parameters.empty(), .forcedGradients = parameters}));
    if (!parameters.empty())
      throwIf(autodiff(graph, parameters));

    Block &body = graph.body();
    for (const Value *input : body.inputs())
      outline.inputs.push_back(input->name);
    for (const Value *result : body.results())
      outline.outputs.push_back(result->name);
    for (const Node &node : body.nodes()) {
      if (node.primitive() == Primitive::Write)
        outline.written.push_back(node.input(0)->name);
      if (node.kind() == GradientMarker) {
        outline.gradients.push_back(node.input(0)->name);
        body.terminator().addInput(node.input(1));
      }
    }
    return graphs;
  }
};
GRADUS_FIELDS(RunJob, precision, parameters)

class GraphRun {
public:
  GraphRun(llvm::StringMap<Tensor> tensors, Bindings bindings, const RunOptions &options)
      : tensors(std::move(tensors)), bindings(std::move(bindings)), options(options) {}

  RunResults run(const Graph &source, Backend &backend) {
    addMissingState(source);
    for (const Value *input : source.body().inputs())
      if (std::optional<std::string> name = bindings.tensorFor(input->name))
        arguments.insert(*name);
    std::vector<std::string> parameters = resolveGradientNames();
    RunOutline outline;
    LazyGraph graph =
        std::move(buildLazily(RunJob{options.precision, parameters}, source, {bindings}, backend, outline).front());
    execute(std::move(graph), outline, backend);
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
    for (const auto &[name, tensor] : tensors)
      bindings.values.set(name, tensor);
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

  void execute(LazyGraph graph, const RunOutline &outline, Backend &backend) {
    std::unique_ptr<State> state = backend.createState();
    for (const std::string &name : outline.written)
      state->set(name, tensors.lookup(name));
    std::vector<Tensor> feeds;
    for (const std::string &name : outline.inputs) {
      // Over many runs it pays to move a module's attributes into layouts of their own.
      if (options.repeats && !arguments.contains(name))
        state->set(name, tensors.lookup(name));
      if (!state->contains(name))
        feeds.push_back(tensors.lookup(name));
    }
    // What the state moves is then in memory only once.
    tensors.clear();
    bindings.values = {};

    std::unique_ptr<Program> program = backend.findOrCompile(std::move(graph), *state);
    ArrayRef<Tensor> values = throwIf(program->run(feeds));
    for (auto [name, value] : llvm::zip(outline.outputs, values))
      results.outputs.push_back({name, value.clone()});
    for (auto [name, value] : llvm::zip_equal(outline.gradients, values.drop_front(outline.outputs.size())))
      results.gradients.push_back({name, value.clone()});
    for (const std::string &name : outline.written)
      results.written.push_back({name, state->get(name)});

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

Expected<RunResults> runGraph(const Graph &graph, llvm::StringMap<Tensor> tensors, Bindings bindings, Backend &backend,
                              const RunOptions &options) {
  RunResults results;
  GraphRun run(std::move(tensors), std::move(bindings), options);
  if (Error failure = guarded([&] { results = run.run(graph, backend); }))
    return failure;
  return results;
}

} // namespace gradus
