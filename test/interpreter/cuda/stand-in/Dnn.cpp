#include "test/interpreter/cuda/stand-in/Dnn.h"

#include <algorithm>
#include <cstring>
#include <fstream>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.

using namespace standin;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

constexpr int64_t WorkspaceBytes = 3000;

struct Engine {
  cudnnBackendHeurMode_t mode;
  std::vector<cudnnBackendNumericalNote_t> notes;
  bool isSound = false;
  cudnnStatus_t planStatus = CUDNN_STATUS_SUCCESS;
};

/// In the order of the heuristics, which rank the sound ones last.
const Engine Engines[] = {
    {CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
    {CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
    {CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}},
    {CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_FFT}},
    {CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4}},
    {CUDNN_HEUR_MODE_A, {}, false, CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH},
    {CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, true},
    {CUDNN_HEUR_MODE_FALLBACK, {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}, true},
};

Descriptor &as(const void *handle) { return *static_cast<Descriptor *>(const_cast<void *>(handle)); }

size_t widthOf(cudnnBackendAttributeType_t type) {
  bool isWide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return isWide ? 8 : type == CUDNN_TYPE_BOOLEAN ? sizeof(bool) : 4;
}

/// As documented, for the attributes that the stand-in knows.
cudnnBackendAttributeType_t typeOf(cudnnBackendAttributeName_t name) {
  switch (name) {
  case CUDNN_ATTR_TENSOR_DATA_TYPE:
  case CUDNN_ATTR_POINTWISE_MATH_PREC:
  case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
  case CUDNN_ATTR_MATMUL_COMP_TYPE:
  case CUDNN_ATTR_REDUCTION_COMP_TYPE: return CUDNN_TYPE_DATA_TYPE;
  case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
  case CUDNN_ATTR_TENSOR_DIMENSIONS:
  case CUDNN_ATTR_TENSOR_STRIDES:
  case CUDNN_ATTR_TENSOR_UNIQUE_ID:
  case CUDNN_ATTR_POINTWISE_AXIS:
  case CUDNN_ATTR_CONVOLUTION_DILATIONS:
  case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES:
  case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS:
  case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS:
  case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS:
  case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
  case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: return CUDNN_TYPE_INT64;
  case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
  case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
  case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
  case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
  case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA:
  case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA: return CUDNN_TYPE_FLOAT;
  case CUDNN_ATTR_TENSOR_IS_VIRTUAL:
  case CUDNN_ATTR_TENSOR_IS_BY_VALUE: return CUDNN_TYPE_BOOLEAN;
  case CUDNN_ATTR_OPERATIONGRAPH_HANDLE:
  case CUDNN_ATTR_EXECUTION_PLAN_HANDLE: return CUDNN_TYPE_HANDLE;
  case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
  case CUDNN_ATTR_VARIANT_PACK_WORKSPACE: return CUDNN_TYPE_VOID_PTR;
  case CUDNN_ATTR_POINTWISE_MODE: return CUDNN_TYPE_POINTWISE_MODE;
  case CUDNN_ATTR_CONVOLUTION_CONV_MODE: return CUDNN_TYPE_CONVOLUTION_MODE;
  case CUDNN_ATTR_REDUCTION_OPERATOR: return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  case CUDNN_ATTR_ENGINEHEUR_MODE: return CUDNN_TYPE_HEUR_MODE;
  case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: return CUDNN_TYPE_NUMERICAL_NOTE;
  default: return CUDNN_TYPE_BACKEND_DESCRIPTOR;
  }
}

/// `[kind, [name, type, elements], ...]`, with no handles.
std::string toJson(const Descriptor &descriptor) {
  std::string text = "[" + std::to_string(descriptor.kind);
  for (const auto &[name, attribute] : descriptor.attributes) {
    std::string elements;
    for (int64_t element : attribute.elements)
      elements += "," + std::to_string(element);
    for (const auto &part : attribute.parts)
      elements += "," + toJson(*part);
    if (attribute.type != CUDNN_TYPE_HANDLE)
      text += ",[" + std::to_string(name) + "," + std::to_string(attribute.type) + ",[" + elements.substr(1) + "]]";
  }
  return text + "]";
}

std::vector<Descriptor> propose(const Descriptor &heuristics) {
  const Descriptor::Attribute &graph = heuristics[CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH];
  bool hasSound = setting(recognize(*graph.parts[0]).starts_with("attention") ? "ATTENTION" : "CONVOLUTIONS", 1);
  std::vector<Descriptor> configs;
  for (const Engine &engine : Engines) {
    if (engine.mode != heuristics.number(CUDNN_ATTR_ENGINEHEUR_MODE) || (engine.isSound && !hasSound))
      continue;
    Descriptor described{CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                         {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph},
                          {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {CUDNN_TYPE_INT64, {&engine - Engines}}},
                          {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                           {CUDNN_TYPE_NUMERICAL_NOTE, Longs(engine.notes.begin(), engine.notes.end())}}},
                         true};
    Descriptor::Attribute attribute{CUDNN_TYPE_BACKEND_DESCRIPTOR, {}, {std::make_shared<Descriptor>(described)}};
    configs.push_back({CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {{CUDNN_ATTR_ENGINECFG_ENGINE, attribute}}, true});
  }
  return configs;
}

const Descriptor &engineOf(const Descriptor &plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINECFG_ENGINE);
}

} // namespace

const Descriptor::Attribute &Descriptor::operator[](cudnnBackendAttributeName_t name) const {
  require(attributes.contains(name), "a descriptor has its required attributes");
  return attributes.at(name);
}

const char *cudnnGetErrorString(cudnnStatus_t) { return "the stand-in refuses"; }
void cudnnGetLastErrorString(char *, size_t) {}
size_t cudnnGetVersion() { return setting("CUDNN_VERSION", CUDNN_VERSION); }
size_t cudnnGetCudartVersion() { return CUDA_VERSION; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t *handle) {
  *handle = new Descriptor{kind};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete &as(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *elements) {
  require(!as(handle).isFinal && type == typeOf(name) && count > 0, "an attribute is set in time, with its type");
  Descriptor::Attribute &attribute = as(handle).attributes[name] = {type};
  for (int64_t index = 0; index < count; ++index)
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      attribute.parts.push_back(std::make_shared<Descriptor>(as(static_cast<void *const *>(elements)[index])));
      require(attribute.parts.back()->isFinal, "a descriptor is finalized before another refers to it");
    } else {
      std::memcpy(&attribute.elements.emplace_back(), static_cast<const char *>(elements) + index * widthOf(type),
                  widthOf(type));
    }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor &descriptor = as(handle);
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  if (descriptor.kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    require(descriptor.number(CUDNN_ATTR_OPERATIONGRAPH_HANDLE), "a graph has a handle");
    std::string name = recognize(descriptor);
    if (const char *path = std::getenv("CUDA_STAND_IN_GRAPHS"))
      std::ofstream(path, std::ios::app) << "[\"" + name + "\"," + toJson(descriptor) + "]\n";
  } else if (descriptor.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    Descriptor::Attribute results{CUDNN_TYPE_BACKEND_DESCRIPTOR};
    for (const Descriptor &config : propose(descriptor))
      results.parts.push_back(std::make_shared<Descriptor>(config));
    descriptor.attributes[CUDNN_ATTR_ENGINEHEUR_RESULTS] = results;
    status = static_cast<cudnnStatus_t>(setting("CUDNN_STATUS", CUDNN_STATUS_SUCCESS));
  } else if (descriptor.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    require(descriptor.number(CUDNN_ATTR_EXECUTION_PLAN_HANDLE), "a plan has a handle");
    descriptor.attributes[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {CUDNN_TYPE_INT64, {WorkspaceBytes}};
    status = Engines[engineOf(descriptor).number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)].planStatus;
  }
  descriptor.isFinal = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted, int64_t *count,
                                       void *elements) {
  require(as(handle).isFinal && type == typeOf(name), "an attribute is read after finalizing, with its type");
  const Descriptor::Attribute &attribute = as(handle)[name];
  *count = attribute.elements.size() + attribute.parts.size();
  for (int64_t index = 0; index < std::min(wanted, *count); ++index)
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      Descriptor &given = as(static_cast<void **>(elements)[index]);
      require(given.kind == attribute.parts[index]->kind, "the caller has created the descriptors that it reads");
      given = *attribute.parts[index];
    } else {
      std::memcpy(static_cast<char *>(elements) + index * widthOf(type), &attribute.elements[index], widthOf(type));
    }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  require(as(plan).isFinal && as(pack).isFinal, "a plan and its variant pack are finalized");
  const Descriptor &graph = engineOf(as(plan)).part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  const Engine &engine = Engines[engineOf(as(plan)).number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)];
  require(engine.isSound, "the engine is deterministic and exact");
  auto *workspace = reinterpret_cast<void *>(as(pack).number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  requireOnDevice(workspace, WorkspaceBytes, 128);
  const Longs &ids = as(pack)[CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS].elements;
  const Longs &pointers = as(pack)[CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS].elements;
  std::map<int64_t, void *> pointersById;
  for (size_t index = 0; index < ids.size(); ++index)
    pointersById[ids[index]] = reinterpret_cast<void *>(pointers.at(index));
  require(pointersById.size() == pointers.size(), "each pointer has an id of its own");

  bool usesTensorCores = engine.notes[0] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  trace(recognize(graph) + (usesTensorCores ? " on tensor cores" : " without tensor cores"));
  enqueue(handle->stream, [=, work = bindGraph(graph, pointersById)] {
    std::memset(workspace, 0xFF, WorkspaceBytes);
    work();
  });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
