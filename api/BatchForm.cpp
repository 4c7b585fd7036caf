#include "api/BatchForm.h"

#include "passes/specialize/Inputs.h"
#include "train/Model.h"
#include "train/data/Dataset.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {

BatchForm::BatchForm(Views batch, const Graph &graph, const Bindings &model) {
  for (const api::TensorView &view : batch) {
    Tensor tensor = borrow(view);
    members.push_back(
        {std::string(view.name), std::string(view.name), tensor.dtype(), tensor.dtype(), Ints(tensor.sizes())});
  }
  nameMembers(graph, model);
  matchInputs(batch, graph, model);
}

void BatchForm::nameMembers(const Graph &graph, const Bindings &model) {
  if (llvm::all_of(members, [](const Member &member) { return member.name.empty(); })) {
    std::vector<std::string> names = batchInputsOf(graph, model);
    if (members.size() > names.size())
      throwIf(error("the batch has {0} tensors, but the graph takes {1}: {2}", members.size(), names.size(),
                    llvm::join(names, ", ")));
    for (auto [member, name] : llvm::zip(members, names))
      member.name = name;
  }
  std::set<StringRef> seen;
  for (const Member &member : members) {
    if (member.name.empty())
      throwIf(error("either each tensor of a batch has a name, or none has"));
    if (!seen.insert(member.name).second)
      throwIf(error("two tensors of the batch have the name '{0}'", member.name));
    if (model.tensors.contains(member.name) || model.aliases.contains(member.name) || isStepState(member.name))
      throwIf(error("'{0}' belongs to the model, so a batch cannot give it", member.name));
  }
}

void BatchForm::matchInputs(Views batch, const Graph &graph, const Bindings &model) {
  Bindings all = bind(model);
  std::set<StringRef> withNumbers;
  std::set<const Member *> ofTensors;
  for (const Value *input : graph.body().inputs()) {
    std::optional<std::string> name = all.tensorFor(input->name);
    auto member = std::ranges::find(members, name.value_or(""), &Member::name);
    if (!takesTensor(*input)) {
      withNumbers.insert(StringRef(input->name).split('.').first);
    } else if (member != members.end()) {
      member->dtype =
          throwIf(feedTypeOf(*input, member->givenType, model, gradus::format("'{0}' in the batch", *name)));
      ofTensors.insert(&*member);
    } else if (!name && input->type.is(Type::Kind::Tensor) && !input->uses().empty() && !isStepState(input->name)) {
      throwIf(errorAt(input->location, "neither the model nor the batch has a tensor named '{0}'",
                      withoutSuffix(input->name)));
    }
  }
  // The members of a list, tuple or dict go by `input.member`.
  for (auto [member, view] : llvm::zip(members, batch))
    if (member.sizes.empty() && !ofTensors.contains(&member) &&
        withNumbers.contains(StringRef(member.name).split('.').first))
      member.number = borrow(view).clone();
}

bool BatchForm::fits(Views batch) const {
  return std::ranges::equal(members, batch, [](const Member &member, const api::TensorView &view) {
    return member.givenName == view.name && static_cast<api::DType>(member.givenType) == view.dtype &&
           std::ranges::equal(member.sizes, view.sizes) && (!member.number || member.number == borrow(view));
  });
}

Bindings BatchForm::bind(Bindings model) const {
  for (const Member &member : members) {
    model.tensors[member.name] = Type::tensor(member.dtype, member.sizes);
    if (member.number)
      model.values.set(member.name, member.number);
  }
  return model;
}

std::vector<size_t> BatchForm::sourcesOf(const StepOutline &outline, const State &state) const {
  std::vector<size_t> positions;
  for (const StepOutline::Input &input : outline.inputs) {
    if (state.contains(input.name))
      continue;
    positions.push_back(std::ranges::find(members, input.name, &Member::name) - members.begin());
    if (positions.back() == members.size())
      throwIf(errorAt(input.location, "neither the model nor the batch has a tensor named '{0}'", input.name));
  }
  return positions;
}

Tensor BatchForm::feed(Views batch, size_t position) {
  Member &member = members[position];
  Tensor given = borrow(batch[position]);
  if (member.dtype == member.givenType && isAligned(given))
    return given;
  if (!member.copy)
    member.copy = Tensor(member.dtype, member.sizes);
  converterBetween(member.givenType, member.dtype)(given.data(), member.copy.data(), given.numel());
  return member.copy;
}

} // namespace gradus
