#include "api/Boundary.h"
#include "ir/Parser.h"
#include "ir/Printer.h"
#include "train/options/BackendFlags.h"
#include "train/options/GraphFlags.h"
#include "train/options/InputFlags.h"
#include "train/options/RunFlags.h"

namespace gradus::api {

static Graph publish(Expected<std::unique_ptr<gradus::Graph>> graph, std::optional<int64_t> opVersion) {
  return {std::make_shared<const Graph::Impl>(Graph::Impl{throwIf(std::move(graph)), opVersion})};
}

Graph Graph::load(const std::string &path, std::optional<int64_t> opVersion) {
  return enter([&] { return publish(loadGraph(path, opVersion), opVersion); });
}

Graph Graph::parse(std::string text, std::string name, std::optional<int64_t> opVersion) {
  return enter([&] { return publish(readGraph(std::move(name), std::move(text), opVersion), opVersion); });
}

std::string Graph::text() const {
  return enter([&] {
    std::string text;
    llvm::raw_string_ostream out(text);
    print(*contentsOf(*this).graph, out);
    return text;
  });
}

std::vector<std::string> operatorSchemas() {
  return enter([] {
    std::vector<std::string> schemas;
    for (const Operator *op : allOperators())
      schemas.push_back(op->schema.text);
    return schemas;
  });
}

static std::vector<Tensor> underOutputNames(RunResults &results) {
  std::vector<gradus::Tensor> outputs;
  for (NamedTensor &output : results.outputs)
    outputs.push_back(std::move(output.tensor));
  std::vector<Tensor> named = handOverOutputs(std::move(outputs));
  for (NamedTensor &input : results.written)
    named.push_back(handOver(input.name, std::move(input.tensor)));
  for (NamedTensor &gradient : results.gradients)
    named.push_back(handOver("grad." + gradient.name, std::move(gradient.tensor)));
  return named;
}

static void writeOutputs(const Flags &flags, const std::vector<Tensor> &results) {
  std::string path = flags.text(OutputsFlag);
  std::vector<TensorView> views(results.begin(), results.end());
  TensorFile file{borrowAll(views)};
  // A file of inputs keeps what the results do not replace.
  if (llvm::any_of(inputFiles(flags), [&](const FileRole &input) { return isSameFile(path, input.path); })) {
    TensorFile inputs = throwIf(readTensorFile(path, ""));
    file.tensors.merge(inputs.tensors);
    file.metadata = std::move(inputs.metadata);
  }
  throwIf(writeTensorFile(path, file));
}

std::vector<Tensor> run(const Graph &graph, std::span<const TensorView> inputs, const Options &options,
                        std::vector<double> *runSeconds) {
  return enter([&] {
    Flags flags(options, runFlags(), "a run");
    if (FileRole output{"--outputs", flags.text(OutputsFlag)}; flags.has(OutputsFlag)) {
      refuseOverwriting(output, graphRole(contentsOf(graph).graph->sources.front()->name));
      refuseOverwriting(output, upgraderFiles(flags));
    }
    BackendChoice choice = readBackend(flags);
    std::shared_ptr<const gradus::Graph> current = upgraded(contentsOf(graph).graph, flags);
    GivenInputs given = readInputs(flags, borrowAll(inputs));
    std::unique_ptr<Backend> backend = throwIf(createBackend(choice.name, choice.options));

    RunOptions runOptions = readRun(flags);
    runOptions.precision.isPrecisionNative = backend->isNative(runOptions.precision.precision);
    RunResults results =
        throwIf(runGraph(*current, std::move(given.tensors), std::move(given.bindings), *backend, runOptions));
    if (runSeconds)
      *runSeconds = std::move(results.seconds);
    std::vector<Tensor> named = underOutputNames(results);
    if (flags.has(OutputsFlag))
      writeOutputs(flags, named);
    return named;
  });
}

} // namespace gradus::api
