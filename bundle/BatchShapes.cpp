#include "bundle/BatchShapes.h"

#include "passes/specialize/Inputs.h"
#include "train/StepPlan.h"

namespace gradus {

BatchShapes::BatchShapes(const BundleOptions &options, const Bindings &model)
    : totalSteps(options.steps), model(model) {
  if (options.dataFiles.empty()) {
    readDeclaredTypes(options);
  } else {
    StepPlan plan = StepPlan::of(options, data.emplace(options.dataFiles, *options.graph, model, "--data"));
    totalSteps = plan.totalSteps;
    sizes.push_back(plan.batches.batchSize);
    if (plan.batches.shortSize())
      sizes.push_back(plan.batches.shortSize());
  }
  for (int64_t rows : options.extraBatchSizes)
    if (!llvm::is_contained(sizes, rows))
      sizes.push_back(rows);
}

void BatchShapes::readDeclaredTypes(const BundleOptions &options) {
  std::optional<int64_t> declaredRows;
  llvm::StringMap<const Value *> inputs;
  for (const Value *input : options.graph->body().inputs()) {
    inputs.try_emplace(withoutSuffix(input->name), input);
    inputs[input->name] = input;
  }
  for (const std::string &name : batchInputsOf(*options.graph, model)) {
    const Value *input = inputs.at(name);
    if (!input->type.is(Type::Kind::Tensor) || input->uses().empty())
      continue;
    Ints shape = input->type.isRanked() ? Ints(input->type.sizes()) : Ints();
    if (!input->type.isRanked() || (!shape.empty() && llvm::is_contained(llvm::drop_begin(shape), Dynamic)))
      throwIf(errorAt(input->location,
                      "no tensor in --params or --buffers is named '{0}', and its type does not give the element type "
                      "and sizes of a batch; give an example with --data",
                      name));
    if (!shape.empty() && shape.front() != Dynamic && !declaredRows)
      declaredRows = shape.front();
    // An input that starts with another size than the first, such as a list of edges, keeps it.
    if (!shape.empty() && shape.front() == declaredRows)
      shape.front() = Dynamic;
    declared[name] = Type::tensor(input->type.dtype(), shape);
  }
  bool hasRows = llvm::any_of(declared, [](const auto &entry) { return !entry.second.isStatic(); });
  if (hasRows && !options.batchSize && declaredRows.value_or(0) < 1)
    throwIf(error("the types of the graph's inputs do not give a batch size: pass --batch-size=N"));
  sizes.push_back(options.batchSize.value_or(declaredRows.value_or(1)));
}

Bindings BatchShapes::bind(int64_t rows) const {
  Bindings all = data ? data->bind(model, rows) : model;
  for (const auto &[name, type] : declared) {
    Ints shape(type.sizes());
    std::ranges::replace(shape, Dynamic, rows);
    all.tensors[name] = Type::tensor(type.dtype(), shape);
  }
  for (const auto &[name, type] : all.tensors)
    if (!checkedProduct(type.sizes()))
      throwIf(error("'{0}' cannot have the sizes {1}", name, toString(type.sizes())));
  return all;
}

Type BatchShapes::typeOf(const StepOutline::Input &input) const {
  if (const Column *column = data ? data->column(input.name) : nullptr)
    return column->typeOf(Dynamic);
  if (!declared.contains(input.name))
    throwIf(errorAt(input.location, "no file has a tensor named '{0}'", input.name));
  return declared.at(input.name);
}

void BatchShapes::explain(Diagnostic &failure) const {
  if (data)
    data->explainMisfit(failure);
}

} // namespace gradus
