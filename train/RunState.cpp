#include "train/RunState.h"

#include "passes/step/StepState.h"
#include "train/data/Elements.h"

namespace gradus {

RunState::RunState(Backend &backend, Model model, ArrayRef<std::unique_ptr<Graph>> steps, StringRef resumedFrom)
    : state(backend.createState()), bufferNames(std::move(model.buffers)), metadata(std::move(model.metadata)) {
  // Hugging Face's loaders ask for it.
  metadata.try_emplace("format", "pt");
  auto lookUp = [&](StringRef name) {
    auto found = model.tensors.find(name.str());
    return found == model.tensors.end() ? Tensor() : found->second;
  };
  for (const std::unique_ptr<Graph> &step : steps) {
    for (const StateTensor &declared : throwIf(declaredState(*step))) {
      if (state->contains(declared.name))
        continue;
      Tensor tensor = lookUp(declared.name);
      if (!tensor && !resumedFrom.empty())
        throwIf(error("cannot resume: {0} has no tensor '{1}'", resumedFrom, declared.name));
      if (!tensor)
        tensor = declared.initialValue(lookUp);
      if (!tensor)
        throwIf(error("'{0}' starts as a copy of '{1}', which is not in --params", declared.name, declared.copyOf));
      if (Type found = Type::tensor(tensor.dtype(), tensor.sizes()); !(found == declared.type))
        throwIf(error("the step needs '{0}' to be {1}, but it is {2}", declared.name, declared.type, found));
      add(declared.name, std::move(tensor));
    }
    for (const Node &node : step->body().nodes())
      if (node.primitive() == Primitive::Write)
        mustStayFinite.insert(node.input(0)->name);
  }
  // A buffer such as a running maximum may begin infinite.
  for (const std::string &name : bufferNames)
    if (Tensor buffer = lookUp(name); buffer && mustStayFinite.contains(name) && !isFinite(buffer))
      mustStayFinite.erase(name);
  for (auto &[name, tensor] : model.tensors)
    if (!isStepState(name) && !state->contains(name))
      add(name, std::move(tensor));
}

void RunState::add(const std::string &name, Tensor tensor) {
  headers.push_back({name, tensor.dtype(), Ints(tensor.sizes())});
  state->set(name, std::move(tensor));
}

void RunState::saveModel(StringRef path, int64_t step) const {
  std::vector<TensorHeader> chosen = headers;
  std::erase_if(chosen, [](const TensorHeader &header) { return isStepState(header.name); });
  save(path, step, std::move(chosen), metadata);
}

void RunState::saveAll(StringRef path, int64_t step, Metadata extra) const {
  std::vector<TensorHeader> chosen = headers;
  // Hogwild keeps the count outside the state.
  if (!state->contains(StepCounterName))
    chosen.push_back({StepCounterName.str(), DType::Long, {}});
  extra.insert(metadata.begin(), metadata.end());
  save(path, step, std::move(chosen), extra);
}

void RunState::save(StringRef path, int64_t step, std::vector<TensorHeader> chosen, const Metadata &metadata) const {
  throwIf(writeTensorFile(path, std::move(chosen), metadata, [&](const TensorHeader &header) {
    if (header.name == StepCounterName && !state->contains(StepCounterName))
      return Tensor::full(DType::Long, {}, step);
    Tensor tensor = state->get(header.name);
    if (mustStayFinite.contains(header.name) && !isFinite(tensor))
      throwIf(error("the run has diverged by step {0}: '{1}' is not finite, so {2} was not written", step, header.name,
                    path));
    return tensor;
  }));
}

} // namespace gradus
