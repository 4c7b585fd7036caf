#include "train/RunState.h"

#include "passes/step/StepEditor.h"
#include "train/data/Elements.h"

namespace gradus {

RunState::RunState(Backend &backend, Model model)
    : state(backend.createState()), bufferNames(std::move(model.buffers)), metadata(std::move(model.metadata)) {
  // Hugging Face's loaders ask for it.
  metadata.try_emplace("format", "pt");
  for (auto &[name, tensor] : model.tensors) {
    if (bufferNames.contains(name) && !isFinite(tensor))
      begunInfinite.insert(name);
    isStepState(name) ? offer(name, std::move(tensor)) : add(name, std::move(tensor));
  }
}

void RunState::add(const std::string &name, Tensor tensor) {
  types[name] = Type::of(tensor);
  state->set(name, std::move(tensor));
}

void RunState::offer(const std::string &name, Tensor tensor) {
  if (state->contains(name))
    state->set(name, std::move(tensor));
  else
    offered[name] = std::move(tensor);
}

void RunState::requireOffered(ArrayRef<StepGraph> steps, StringRef resumedFrom) const {
  for (const StepGraph &step : steps)
    for (const StateTensor &declared : step.outline.declaredState)
      if (!state->contains(declared.name) && !offered.contains(declared.name))
        throwIf(error("cannot resume: {0} has no tensor '{1}'", resumedFrom, declared.name));
}

void RunState::declare(ArrayRef<StepGraph> steps) {
  for (const StepGraph &step : steps) {
    for (const StateTensor &declared : step.outline.declaredState) {
      auto requireType = [&](const Type &found) {
        if (!(found == declared.type))
          throwIf(error("the step needs '{0}' to be {1}, but it is {2}", declared.name, declared.type, found));
      };
      if (state->contains(declared.name)) {
        requireType(types.at(declared.name));
        continue;
      }
      Tensor tensor = offered.contains(declared.name)
                          ? offered.at(declared.name)
                          : declared.initialValue([&](StringRef name) { return find(name); });
      if (!tensor)
        throwIf(error("'{0}' starts as a copy of '{1}', which is not in --params", declared.name, declared.copyOf));
      requireType(Type::of(tensor));
      add(declared.name, std::move(tensor));
      offered.erase(declared.name);
    }
    for (const StepOutline::Input &input : step.outline.inputs)
      if (input.isWritten)
        written.insert(input.name);
  }
}

Tensor RunState::find(StringRef name) const {
  if (auto found = offered.find(name); found != offered.end())
    return found->second.clone();
  return state->contains(name) ? state->get(name) : Tensor();
}

void RunState::replace(const std::string &name, Tensor tensor) {
  std::string master = MasterPrefix.str() + name;
  offered.erase(master);
  if (state->contains(master))
    state->set(master, StateTensor{master, types.at(master), 0, name}.initialValue([&](StringRef) { return tensor; }));
  if (bufferNames.contains(name) && !isFinite(tensor))
    begunInfinite.insert(name);
  state->set(name, std::move(tensor));
}

void RunState::forgetLayouts(Backend &backend) {
  std::unique_ptr<State> fresh = backend.createState();
  for (const std::string &name : llvm::make_first_range(types))
    fresh->set(name, state->get(name));
  state = std::move(fresh);
}

void RunState::saveModel(StringRef path, int64_t step) const {
  std::vector<TensorHeader> chosen;
  for (const auto &[name, type] : types)
    if (!isStepState(name))
      chosen.push_back({name, type.dtype(), Ints(type.sizes())});
  save(path, step, std::move(chosen), metadata);
}

void RunState::saveAll(StringRef path, int64_t step, Metadata extra) const {
  std::map<std::string, Type> all = types;
  for (const auto &[name, tensor] : offered)
    all[name] = Type::of(tensor);
  // Hogwild keeps the count outside the state.
  all.try_emplace(StepCounterName.str(), Type::tensor(DType::Long, {}));
  std::vector<TensorHeader> chosen;
  for (const auto &[name, type] : all)
    chosen.push_back({name, type.dtype(), Ints(type.sizes())});
  extra.insert(metadata.begin(), metadata.end());
  save(path, step, std::move(chosen), extra);
}

void RunState::save(StringRef path, int64_t step, std::vector<TensorHeader> chosen, const Metadata &metadata) const {
  throwIf(writeTensorFile(path, std::move(chosen), metadata, [&](const TensorHeader &header) {
    Tensor tensor = find(header.name);
    if (!tensor)
      return Tensor::full(DType::Long, {}, step);
    if (mustStayFinite(header.name) && !isFinite(tensor))
      throwIf(error("the run has diverged by step {0}: '{1}' is not finite, so {2} was not written", step, header.name,
                    path));
    return tensor;
  }));
}

} // namespace gradus
