#include "train/Model.h"

#include "passes/specialize/Inputs.h"
#include "passes/step/StepEditor.h"
#include "train/Checkpoint.h"
#include "train/RunGraph.h"
#include "train/Settings.h"

namespace gradus {
namespace {

void runInitialiser(Model &model, const SessionOptions &options, Backend &backend) {
  const Graph &graph = *options.initGraph;
  std::vector<std::string> names;
  for (const Value *result : graph.body().results()) {
    if (!result->type.is(Type::Kind::Tensor))
      throwIf(errorAt(result->location,
                      "--init: each result must be a tensor, named as the parameter that it starts, "
                      "but %{0} is {1}",
                      result->name, result->type));
    names.push_back(result->name);
  }
  Bindings bindings{.settings = settingsFor(graph, options)};
  RunResults results = throwIf(runGraph(graph, {}, bindings, backend, {.seed = options.step.seed}));
  for (auto [name, output] : llvm::zip(names, results.outputs))
    model.tensors[name] = output.tensor;
}

/// A new run takes over no step count and no moments, unless its graph is a whole step and names them itself.
void merge(Model &model, const TensorFile &file, bool keepsStepState) {
  for (const auto &[name, tensor] : file.tensors) {
    if (isStepState(name))
      continue;
    model.tensors[name] = tensor;
    model.tensors.erase(MasterPrefix.str() + name);
  }
  for (const auto &[name, tensor] : file.tensors)
    if (isStepState(name) && (keepsStepState || StringRef(name).starts_with(MasterPrefix)))
      model.tensors[name] = tensor;
  for (const auto &[key, value] : file.metadata)
    if (!isStepState(key))
      model.metadata[key] = value;
}

void tie(Model &model, const std::string &alias, const std::string &name) {
  if (!model.tensors.contains(name))
    throwIf(error("--tie={0}={1}: the model has no tensor named '{1}'", alias, name));
  if (model.tensors.contains(alias))
    throwIf(error("--tie={0}={1}: the model has a tensor of its own named '{0}'", alias, name));
  model.metadata[alias] = name;
}

} // namespace

bool isStepState(StringRef name) { return name.starts_with(StatePrefix); }

bool takesTensor(const Value &input) {
  const Type &type = input.type.is(Type::Kind::Optional) ? input.type.elements().front() : input.type;
  return type.is(Type::Kind::Tensor);
}

std::vector<std::string> batchInputsOf(const Graph &graph, const Bindings &model) {
  llvm::StringMap<int> stems;
  for (const Value *input : graph.body().inputs())
    ++stems[withoutSuffix(input->name)];
  std::vector<std::string> names;
  for (const Value *input : graph.body().inputs())
    if (StringRef stem = withoutSuffix(input->name);
        takesTensor(*input) && !isStepState(input->name) && !model.tensorFor(input->name))
      names.push_back(stems[stem] == 1 ? stem.str() : input->name);
  return names;
}

Model Model::load(const SessionOptions &options, Backend &backend, FileAccess access, const Model &given) {
  Model model;
  if (options.initGraph)
    runInitialiser(model, options, backend);
  if (!options.forkFrom.empty()) {
    Model forked = readCheckpoint(options.forkFrom, access).model;
    merge(model, {forked.tensors, forked.metadata}, /*keepsStepState=*/false);
    model.buffers = forked.buffers;
  }
  bool isWholeStep = options.step.optimizer.kind == OptimizerOptions::Kind::None;
  for (const std::string &path : options.parameterFiles)
    merge(model, throwIf(readTensorFile(path, access)), isWholeStep);
  for (const std::string &path : options.bufferFiles) {
    TensorFile file = throwIf(readTensorFile(path, access));
    merge(model, file, isWholeStep);
    for (const std::string &name : llvm::make_first_range(file.tensors))
      model.buffers.insert(name);
  }
  merge(model, {given.tensors}, isWholeStep);
  model.buffers.insert(given.buffers.begin(), given.buffers.end());
  for (const auto &[alias, name] : options.ties)
    tie(model, alias.str(), name);
  return model;
}

Bindings Model::bind(const llvm::StringMap<std::string> &settings) const {
  Bindings bindings{.settings = settings, .training = true};
  for (const auto &[name, tensor] : tensors) {
    if (isStepState(name))
      continue;
    bindings.tensors[name] = Type::of(tensor);
    // A copy, so that the bindings do not keep the whole file mapped.
    if (tensor.rank() == 0)
      bindings.values.set(name, tensor.clone());
  }
  for (const auto &[key, value] : metadata)
    if (tensors.contains(value) && !tensors.contains(key))
      bindings.aliases[key] = value;
  return bindings;
}

std::vector<std::string> Model::parameters() const {
  std::vector<std::string> names;
  for (const auto &[name, tensor] : tensors)
    if (isFloating(tensor.dtype()) && !isStepState(name) && !buffers.contains(name))
      names.push_back(name);
  return names;
}

} // namespace gradus
