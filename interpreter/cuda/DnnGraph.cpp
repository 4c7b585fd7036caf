#include "interpreter/cuda/DnnGraph.h"

namespace gradus::cuda {
namespace {

/// Ends the description of a graph that cuDNN does not support.
struct Refusal {};

void requireSupport(const Dnn &dnn, int status, StringRef function) {
  if (Dnn::isUnsupported(status))
    throw Refusal();
  dnn.check(status, function);
}

bool unlessRefused(function_ref<bool()> attempt) {
  try {
    return attempt();
  } catch (const Refusal &) {
    return false;
  }
}

} // namespace

int DnnGraph::describe(Owned<> &descriptor, Dnn::Kind kind, ArrayRef<Setting> settings) const {
  dnn.createDescriptor(kind, descriptor.out());
  for (const Setting &setting : settings)
    if (int status = dnn.set.attempt(descriptor, setting.name, setting.holds, setting.count, setting.words.data()))
      return status;
  return dnn.finalize.attempt(descriptor);
}

Handle DnnGraph::make(Dnn::Kind kind, ArrayRef<Setting> settings) {
  Owned<> &descriptor = descriptors.emplace_back(dnn.destroyDescriptor);
  requireSupport(dnn, describe(descriptor, kind, settings), gradus::format("cuDNN's descriptor of type {0}", +kind));
  return descriptor;
}

Handle DnnGraph::create(Dnn::Kind kind) {
  dnn.createDescriptor(kind, descriptors.emplace_back(dnn.destroyDescriptor).out());
  return descriptors.back();
}

DnnGraph::Tensor DnnGraph::addTensor(Dnn::DataType type, const Ints &sizes, const Ints &strides,
                                     std::optional<Binding> binding) {
  // All that the engines ask for.
  constexpr int64_t Alignment = 16;
  int64_t id = ++lastId;
  bool isVirtual = !binding, isByValue = binding && binding->place == Binding::Scalar;
  if (binding)
    bindings.emplace_back(*binding).id = id;
  return {make(Dnn::Tensor, {{Dnn::TensorType, type},
                             {Dnn::TensorSizes, sizes},
                             {Dnn::TensorStrides, strides.empty() ? rowMajorStrides(sizes) : strides},
                             {Dnn::TensorId, id},
                             {Dnn::TensorAlignment, Alignment},
                             {Dnn::TensorIsVirtual, Dnn::Booleans, ArrayRef(isVirtual)},
                             {Dnn::TensorIsByValue, Dnn::Booleans, ArrayRef(isByValue)}}),
          sizes};
}

DnnGraph::Tensor DnnGraph::access(int number, Dnn::DataType type, const Ints &sizes, const Ints &strides) {
  return addTensor(type, sizes, strides, Binding{Binding::Access, number});
}

DnnGraph::Tensor DnnGraph::scalar(float value) {
  int64_t number = scalars.size();
  scalars.push_back({value});
  return addTensor(Dnn::Float, Ints(4, 1), {}, Binding{Binding::Scalar, number});
}

DnnGraph::Tensor DnnGraph::scratch(const Ints &sizes) {
  int64_t offset = scratchBytes;
  scratchBytes += llvm::alignTo(product(sizes) * sizeof(float), BufferAlignment);
  return addTensor(Dnn::Float, sizes, {}, Binding{Binding::Scratch, offset});
}

DnnGraph::Tensor DnnGraph::intermediate(const Ints &sizes, Dnn::DataType type, const Ints &strides) {
  return addTensor(type, sizes, strides, std::nullopt);
}

DnnGraph::Tensor DnnGraph::addPointwise(ArrayRef<Setting> how, ArrayRef<Tensor> operands, const Tensor &result) {
  SmallVector<Setting, 5> settings{{Dnn::PointwiseHow, make(Dnn::Pointwise, how)},
                                   {Dnn::PointwiseY, result.descriptor}};
  for (auto [name, operand] : llvm::zip(std::array{Dnn::PointwiseX, Dnn::PointwiseB, Dnn::PointwiseT}, operands))
    settings.emplace_back(name, operand.descriptor);
  addOperation(Dnn::PointwiseOperation, settings);
  return result;
}

DnnGraph::Tensor DnnGraph::apply(Dnn::Formula formula, ArrayRef<Tensor> operands, std::optional<Tensor> result) {
  Dnn::DataType type = formula == Dnn::AtLeast ? Dnn::Boolean : Dnn::Float;
  return addPointwise({{Dnn::PointwiseMode, Dnn::PointwiseModes, formula}, {Dnn::PointwisePrecision, type}}, operands,
                      result ? *result : intermediate(operands[0].sizes, type));
}

DnnGraph::Tensor DnnGraph::indexAlong(const Tensor &x, int64_t axis) {
  return addPointwise({{Dnn::PointwiseMode, Dnn::PointwiseModes, Dnn::IndexAlongAxis},
                       {Dnn::PointwisePrecision, Dnn::Int32},
                       {Dnn::PointwiseAxis, axis}},
                      x, intermediate(x.sizes, Dnn::Int32));
}

DnnGraph::Tensor DnnGraph::multiply(const Tensor &a, const Tensor &b, std::optional<Tensor> result) {
  Ints sizes = a.sizes;
  sizes.back() = b.sizes.back();
  Tensor c = result ? *result : intermediate(sizes);
  addOperation(Dnn::MatmulOperation, {{Dnn::MatmulHow, make(Dnn::Matmul, Setting(Dnn::MatmulPrecision, Dnn::Float))},
                                      {Dnn::MatmulA, a.descriptor},
                                      {Dnn::MatmulB, b.descriptor},
                                      {Dnn::MatmulC, c.descriptor}});
  return c;
}

DnnGraph::Tensor DnnGraph::reduce(int reduction, const Tensor &x) {
  Ints sizes = x.sizes;
  sizes.back() = 1;
  Tensor y = intermediate(sizes);
  Handle how = make(Dnn::Reduction, {{Dnn::ReductionOperator, Dnn::ReductionOperators, reduction},
                                     {Dnn::ReductionPrecision, Dnn::Float}});
  addOperation(Dnn::ReductionOperation,
               {{Dnn::ReductionHow, how}, {Dnn::ReductionX, x.descriptor}, {Dnn::ReductionY, y.descriptor}});
  return y;
}

DnnGraph::Tensor DnnGraph::view(const Tensor &x, const Tensor &result) {
  addOperation(Dnn::ReshapeOperation, {{Dnn::ReshapeX, x.descriptor}, {Dnn::ReshapeY, result.descriptor}});
  return result;
}

/// cuDNN first says how many elements there may be. It fills in descriptors of `kind` that the caller has created.
template <class T>
std::vector<T> DnnGraph::read(Handle descriptor, Dnn::Attribute name, Dnn::Holds holds, Dnn::Kind kind) {
  int64_t count = 0;
  auto get = [&](int64_t wanted, void *elements) {
    requireSupport(dnn, dnn.get.attempt(descriptor, name, holds, wanted, &count, elements), "cudnnBackendGetAttribute");
  };
  get(0, nullptr);
  std::vector<T> elements(count);
  if constexpr (std::same_as<T, Handle>)
    for (Handle &element : elements)
      element = create(kind);
  if (count)
    get(count, static_cast<void *>(elements.data()));
  elements.resize(std::min<size_t>(count, elements.size()));
  return elements;
}

bool DnnGraph::isExact(Handle config, bool allowsTensorCores) {
  Handle engine = create(Dnn::Engine);
  int64_t count = 0;
  dnn.get(config, Dnn::ConfigEngine, Dnn::Descriptors, 1, &count, static_cast<void *>(&engine));
  return llvm::none_of(read<Dnn::Note>(engine, Dnn::EngineNotes, Dnn::Notes), [&](Dnn::Note note) {
    return note == Dnn::TensorCores ? !allowsTensorCores : note >= Dnn::NarrowsInputs && note <= Dnn::Winograd;
  });
}

bool DnnGraph::tryPlan(Handle config, size_t maxWorkspaceBytes) {
  int status = describe(plan.emplace(dnn.destroyDescriptor), Dnn::ExecutionPlan,
                        {{Dnn::PlanHandle, Dnn::Handles, ArrayRef<Handle>(dnn.handle)}, {Dnn::PlanConfig, config}});
  // Statuses from 2000 to 4999 are about this engine, and another may work. The rest are about cuDNN or the device.
  if (status >= 2000 && status < 5000)
    return false;
  dnn.finalize.check(status);
  int64_t count = 0, bytes = 0;
  dnn.get(*plan, Dnn::PlanWorkspace, Dnn::Longs, 1, &count, &bytes);
  workspaceBytes = scratchBytes + bytes;
  return workspaceBytes <= maxWorkspaceBytes;
}

bool DnnGraph::chooseEngine(bool allowsTensorCores, size_t maxWorkspaceBytes) {
  Handle whole = make(Dnn::OperationGraph, {{Dnn::GraphHandle, Dnn::Handles, ArrayRef<Handle>(dnn.handle)},
                                            {Dnn::GraphOperations, Dnn::Descriptors, ArrayRef<Handle>(operations)}});
  auto tryProposals = [&](int mode) {
    Handle heuristics =
        make(Dnn::Heuristics, {{Dnn::HeuristicsGraph, whole}, {Dnn::HeuristicsMode, Dnn::HeuristicsModes, mode}});
    return llvm::any_of(
        read<Handle>(heuristics, Dnn::HeuristicsResults, Dnn::Descriptors, Dnn::EngineConfig),
        [&](Handle config) { return isExact(config, allowsTensorCores) && tryPlan(config, maxWorkspaceBytes); });
  };
  return unlessRefused([&] { return tryProposals(Dnn::FastHeuristics); }) || tryProposals(Dnn::FallbackHeuristics);
}

std::unique_ptr<LibraryCall> DnnGraph::build(Device &device, bool allowsTensorCores, size_t maxWorkspaceBytes,
                                             function_ref<void(DnnGraph &)> addOperations) {
  auto graph = std::make_unique<DnnGraph>(device.dnn());
  bool hasEngine = unlessRefused([&] {
    addOperations(*graph);
    return graph->chooseEngine(allowsTensorCores, maxWorkspaceBytes);
  });
  return hasEngine ? std::move(graph) : nullptr;
}

void DnnGraph::enqueue(ArrayRef<Address> operands, Address workspace) const {
  Ints ids;
  SmallVector<Address> pointers;
  for (const Binding &binding : bindings) {
    ids.push_back(binding.id);
    pointers.push_back(binding.place == Binding::Access    ? operands[binding.position]
                       : binding.place == Binding::Scratch ? workspace + binding.position
                                                           : reinterpret_cast<Address>(&scalars[binding.position]));
  }
  Owned<> pack(dnn.destroyDescriptor);
  dnn.finalize.check(describe(pack, Dnn::VariantPack,
                              {{Dnn::PackIds, ids},
                               {Dnn::PackPointers, Dnn::Pointers, ArrayRef<Address>(pointers)},
                               {Dnn::PackWorkspace, Dnn::Pointers, ArrayRef<Address>(workspace + scratchBytes)}}));
  dnn.execute(dnn.handle, *plan, pack);
}

} // namespace gradus::cuda
