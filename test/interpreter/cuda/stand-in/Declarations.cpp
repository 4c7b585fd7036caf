// Compiles only if the backend declares NVIDIA's functions and constants as NVIDIA's headers do.

#include "interpreter/cuda/Api.h"
#include "interpreter/cuda/Nccl.h"

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

namespace gradus::cuda {

/// Whether a call passes both types in the same way, and what they point at has one size where both say.
template <class Ours, class Theirs> constexpr bool isPassedAlike() {
  using A = std::remove_pointer_t<Ours>;
  using B = std::remove_pointer_t<Theirs>;
  // NOLINTBEGIN(bugprone-sizeof-expression): handles are pointers.
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<A>)
    return std::is_pointer_v<Theirs> && sizeof(A) == sizeof(B);
  else
    return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs> &&
           std::is_class_v<Ours> == std::is_class_v<Theirs>;
  // NOLINTEND(bugprone-sizeof-expression)
}

template <class Owner, class... Ours, class Status, class... Theirs>
constexpr bool matches(Function<Ours...> Owner::*, Status (*)(Theirs...)) {
  return sizeof(Status) == sizeof(int) && (isPassedAlike<Ours, Theirs>() && ...);
}

static_assert(matches(&Driver::getErrorString, cuGetErrorString));
static_assert(matches(&Driver::getVersion, cuDriverGetVersion));
static_assert(matches(&Driver::init, cuInit));
static_assert(matches(&Driver::getDeviceCount, cuDeviceGetCount));
static_assert(matches(&Driver::getDevice, cuDeviceGet));
static_assert(matches(&Driver::getAttribute, cuDeviceGetAttribute));
static_assert(matches(&Driver::retainContext, cuDevicePrimaryCtxRetain));
static_assert(matches(&Driver::setContext, cuCtxSetCurrent));
static_assert(matches(&Driver::getMemoryInfo, cuMemGetInfo_v2));
static_assert(matches(&Driver::allocate, cuMemAlloc_v2));
static_assert(matches(&Driver::free, cuMemFree_v2));
static_assert(matches(&Driver::allocatePinned, cuMemHostAlloc));
static_assert(matches(&Driver::freePinned, cuMemFreeHost));
static_assert(matches(&Driver::upload, cuMemcpyHtoDAsync_v2));
static_assert(matches(&Driver::download, cuMemcpyDtoHAsync_v2));
static_assert(matches(&Driver::copy, cuMemcpyDtoDAsync_v2));
static_assert(matches(&Driver::fill, cuMemsetD8Async));
static_assert(matches(&Driver::createStream, cuStreamCreate));
static_assert(matches(&Driver::destroyStream, cuStreamDestroy_v2));
static_assert(matches(&Driver::synchronizeStream, cuStreamSynchronize));
static_assert(matches(&Driver::streamWaitEvent, cuStreamWaitEvent));
static_assert(matches(&Driver::createEvent, cuEventCreate));
static_assert(matches(&Driver::destroyEvent, cuEventDestroy_v2));
static_assert(matches(&Driver::recordEvent, cuEventRecord));
static_assert(matches(&Driver::synchronizeEvent, cuEventSynchronize));
static_assert(matches(&Driver::loadModule, cuModuleLoadDataEx));
static_assert(matches(&Driver::unloadModule, cuModuleUnload));
static_assert(matches(&Driver::getFunction, cuModuleGetFunction));
static_assert(matches(&Driver::launch, cuLaunchKernel));
static_assert(matches(&Driver::beginCapture, cuStreamBeginCapture_v2));
static_assert(matches(&Driver::endCapture, cuStreamEndCapture));
static_assert(matches(&Driver::instantiateGraph, cuGraphInstantiateWithFlags));
static_assert(matches(&Driver::launchGraph, cuGraphLaunch));
static_assert(matches(&Driver::destroyGraph, cuGraphDestroy));
static_assert(matches(&Driver::destroyExecutable, cuGraphExecDestroy));
static_assert(matches(&BlasLt::create, cublasLtCreate));
static_assert(matches(&BlasLt::destroy, cublasLtDestroy));
static_assert(matches(&BlasLt::createOperation, cublasLtMatmulDescCreate));
static_assert(matches(&BlasLt::setOperation, cublasLtMatmulDescSetAttribute));
static_assert(matches(&BlasLt::destroyOperation, cublasLtMatmulDescDestroy));
static_assert(matches(&BlasLt::createLayout, cublasLtMatrixLayoutCreate));
static_assert(matches(&BlasLt::setLayout, cublasLtMatrixLayoutSetAttribute));
static_assert(matches(&BlasLt::destroyLayout, cublasLtMatrixLayoutDestroy));
static_assert(matches(&BlasLt::createPreference, cublasLtMatmulPreferenceCreate));
static_assert(matches(&BlasLt::setPreference, cublasLtMatmulPreferenceSetAttribute));
static_assert(matches(&BlasLt::destroyPreference, cublasLtMatmulPreferenceDestroy));
static_assert(matches(&BlasLt::getHeuristic, cublasLtMatmulAlgoGetHeuristic));
static_assert(matches(&BlasLt::multiply, cublasLtMatmul));
static_assert(matches(&Dnn::create, cudnnCreate));
static_assert(matches(&Dnn::destroy, cudnnDestroy));
static_assert(matches(&Dnn::setStream, cudnnSetStream));
static_assert(matches(&Dnn::createDescriptor, cudnnBackendCreateDescriptor));
static_assert(matches(&Dnn::destroyDescriptor, cudnnBackendDestroyDescriptor));
static_assert(matches(&Dnn::set, cudnnBackendSetAttribute));
static_assert(matches(&Dnn::get, cudnnBackendGetAttribute));
static_assert(matches(&Dnn::finalize, cudnnBackendFinalize));
static_assert(matches(&Dnn::execute, cudnnBackendExecute));

static_assert(Driver::OutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(Driver::NoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(Driver::CapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(Driver::CapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(Driver::NonBlockingStream == CU_STREAM_NON_BLOCKING);
static_assert(Driver::UntimedEvent == CU_EVENT_DISABLE_TIMING);
static_assert(Driver::RelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(Driver::ErrorLog == CU_JIT_ERROR_LOG_BUFFER);
static_assert(Driver::ErrorLogBytes == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(BlasLt::Float == CUDA_R_32F);
static_assert(BlasLt::Double == CUDA_R_64F);
static_assert(BlasLt::Half == CUDA_R_16F);
static_assert(BlasLt::BFloat16 == CUDA_R_16BF);
static_assert(BlasLt::ComputeFloat == CUBLAS_COMPUTE_32F);
static_assert(BlasLt::ComputeDouble == CUBLAS_COMPUTE_64F);
static_assert(BlasLt::ComputeTf32 == CUBLAS_COMPUTE_32F_FAST_TF32);
static_assert(BlasLt::TransposeA == CUBLASLT_MATMUL_DESC_TRANSA);
static_assert(BlasLt::TransposeB == CUBLASLT_MATMUL_DESC_TRANSB);
static_assert(BlasLt::Epilogue == CUBLASLT_MATMUL_DESC_EPILOGUE);
static_assert(BlasLt::BiasPointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(BlasLt::BiasEpilogue == CUBLASLT_EPILOGUE_BIAS);
static_assert(BlasLt::ReluEpilogue == CUBLASLT_EPILOGUE_RELU);
static_assert((BlasLt::BiasEpilogue | BlasLt::ReluEpilogue) == CUBLASLT_EPILOGUE_RELU_BIAS);
static_assert(BlasLt::BatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(BlasLt::BatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(BlasLt::MaxWorkspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(BlasLt::ReductionSchemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(BlasLt::AlignmentOfA == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
static_assert(BlasLt::ReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(BlasLt::NotSupported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(+Dnn::Float == CUDNN_DATA_FLOAT);
static_assert(+Dnn::Half == CUDNN_DATA_HALF);
static_assert(+Dnn::Int32 == CUDNN_DATA_INT32);
static_assert(+Dnn::BFloat16 == CUDNN_DATA_BFLOAT16);
static_assert(+Dnn::Boolean == CUDNN_DATA_BOOLEAN);
static_assert(+Dnn::Pointwise == CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
static_assert(+Dnn::Convolution == CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
static_assert(+Dnn::Engine == CUDNN_BACKEND_ENGINE_DESCRIPTOR);
static_assert(+Dnn::EngineConfig == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
static_assert(+Dnn::Heuristics == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
static_assert(+Dnn::ExecutionPlan == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
static_assert(+Dnn::ForwardOperation == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
static_assert(+Dnn::BackwardFilterOperation == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR);
static_assert(+Dnn::BackwardDataOperation == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR);
static_assert(+Dnn::PointwiseOperation == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
static_assert(+Dnn::OperationGraph == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
static_assert(+Dnn::VariantPack == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
static_assert(+Dnn::Tensor == CUDNN_BACKEND_TENSOR_DESCRIPTOR);
static_assert(+Dnn::Matmul == CUDNN_BACKEND_MATMUL_DESCRIPTOR);
static_assert(+Dnn::MatmulOperation == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
static_assert(+Dnn::Reduction == CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
static_assert(+Dnn::ReductionOperation == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
static_assert(+Dnn::ReshapeOperation == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
static_assert(+Dnn::PointwiseMode == CUDNN_ATTR_POINTWISE_MODE);
static_assert(+Dnn::PointwisePrecision == CUDNN_ATTR_POINTWISE_MATH_PREC);
static_assert(+Dnn::PointwiseAxis == CUDNN_ATTR_POINTWISE_AXIS);
static_assert(+Dnn::ConvolutionPrecision == CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
static_assert(+Dnn::ConvolutionMode == CUDNN_ATTR_CONVOLUTION_CONV_MODE);
static_assert(+Dnn::Dilations == CUDNN_ATTR_CONVOLUTION_DILATIONS);
static_assert(+Dnn::FilterStrides == CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
static_assert(+Dnn::PostPaddings == CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
static_assert(+Dnn::PrePaddings == CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
static_assert(+Dnn::SpatialRank == CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
static_assert(+Dnn::HeuristicsMode == CUDNN_ATTR_ENGINEHEUR_MODE);
static_assert(+Dnn::HeuristicsGraph == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
static_assert(+Dnn::HeuristicsResults == CUDNN_ATTR_ENGINEHEUR_RESULTS);
static_assert(+Dnn::ConfigEngine == CUDNN_ATTR_ENGINECFG_ENGINE);
static_assert(+Dnn::PlanHandle == CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
static_assert(+Dnn::PlanConfig == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
static_assert(+Dnn::PlanWorkspace == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
static_assert(+Dnn::ForwardAlpha == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
static_assert(+Dnn::ForwardBeta == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
static_assert(+Dnn::ForwardHow == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
static_assert(+Dnn::ForwardW == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W);
static_assert(+Dnn::ForwardX == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
static_assert(+Dnn::ForwardY == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
static_assert(+Dnn::DataAlpha == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA);
static_assert(+Dnn::DataBeta == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
static_assert(+Dnn::DataHow == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC);
static_assert(+Dnn::DataW == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W);
static_assert(+Dnn::DataX == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX);
static_assert(+Dnn::DataY == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY);
static_assert(+Dnn::FilterAlpha == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA);
static_assert(+Dnn::FilterBeta == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
static_assert(+Dnn::FilterHow == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC);
static_assert(+Dnn::FilterW == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW);
static_assert(+Dnn::FilterX == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X);
static_assert(+Dnn::FilterY == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY);
static_assert(+Dnn::PointwiseHow == CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
static_assert(+Dnn::PointwiseX == CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
static_assert(+Dnn::PointwiseB == CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
static_assert(+Dnn::PointwiseY == CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
static_assert(+Dnn::PointwiseT == CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
static_assert(+Dnn::GraphHandle == CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
static_assert(+Dnn::GraphOperations == CUDNN_ATTR_OPERATIONGRAPH_OPS);
static_assert(+Dnn::TensorAlignment == CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
static_assert(+Dnn::TensorType == CUDNN_ATTR_TENSOR_DATA_TYPE);
static_assert(+Dnn::TensorSizes == CUDNN_ATTR_TENSOR_DIMENSIONS);
static_assert(+Dnn::TensorStrides == CUDNN_ATTR_TENSOR_STRIDES);
static_assert(+Dnn::TensorId == CUDNN_ATTR_TENSOR_UNIQUE_ID);
static_assert(+Dnn::TensorIsVirtual == CUDNN_ATTR_TENSOR_IS_VIRTUAL);
static_assert(+Dnn::TensorIsByValue == CUDNN_ATTR_TENSOR_IS_BY_VALUE);
static_assert(+Dnn::PackIds == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
static_assert(+Dnn::PackPointers == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
static_assert(+Dnn::PackWorkspace == CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
static_assert(+Dnn::EngineNotes == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
static_assert(+Dnn::MatmulPrecision == CUDNN_ATTR_MATMUL_COMP_TYPE);
static_assert(+Dnn::MatmulA == CUDNN_ATTR_OPERATION_MATMUL_ADESC);
static_assert(+Dnn::MatmulB == CUDNN_ATTR_OPERATION_MATMUL_BDESC);
static_assert(+Dnn::MatmulC == CUDNN_ATTR_OPERATION_MATMUL_CDESC);
static_assert(+Dnn::MatmulHow == CUDNN_ATTR_OPERATION_MATMUL_DESC);
static_assert(+Dnn::ReductionOperator == CUDNN_ATTR_REDUCTION_OPERATOR);
static_assert(+Dnn::ReductionPrecision == CUDNN_ATTR_REDUCTION_COMP_TYPE);
static_assert(+Dnn::ReductionX == CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
static_assert(+Dnn::ReductionY == CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
static_assert(+Dnn::ReductionHow == CUDNN_ATTR_OPERATION_REDUCTION_DESC);
static_assert(+Dnn::ReshapeX == CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
static_assert(+Dnn::ReshapeY == CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
static_assert(+Dnn::Handles == CUDNN_TYPE_HANDLE);
static_assert(+Dnn::DataTypes == CUDNN_TYPE_DATA_TYPE);
static_assert(+Dnn::Booleans == CUDNN_TYPE_BOOLEAN);
static_assert(+Dnn::Longs == CUDNN_TYPE_INT64);
static_assert(+Dnn::Floats == CUDNN_TYPE_FLOAT);
static_assert(+Dnn::Pointers == CUDNN_TYPE_VOID_PTR);
static_assert(+Dnn::ConvolutionModes == CUDNN_TYPE_CONVOLUTION_MODE);
static_assert(+Dnn::HeuristicsModes == CUDNN_TYPE_HEUR_MODE);
static_assert(+Dnn::Notes == CUDNN_TYPE_NUMERICAL_NOTE);
static_assert(+Dnn::PointwiseModes == CUDNN_TYPE_POINTWISE_MODE);
static_assert(+Dnn::Descriptors == CUDNN_TYPE_BACKEND_DESCRIPTOR);
static_assert(+Dnn::ReductionOperators == CUDNN_TYPE_REDUCTION_OPERATOR_TYPE);
static_assert(+Dnn::Add == CUDNN_POINTWISE_ADD);
static_assert(+Dnn::Mul == CUDNN_POINTWISE_MUL);
static_assert(+Dnn::Div == CUDNN_POINTWISE_DIV);
static_assert(+Dnn::Sub == CUDNN_POINTWISE_SUB);
static_assert(+Dnn::Exp == CUDNN_POINTWISE_EXP);
static_assert(+Dnn::Log == CUDNN_POINTWISE_LOG);
static_assert(+Dnn::AtLeast == CUDNN_POINTWISE_CMP_GE);
static_assert(+Dnn::IndexAlongAxis == CUDNN_POINTWISE_GEN_INDEX);
static_assert(+Dnn::Select == CUDNN_POINTWISE_BINARY_SELECT);
static_assert(+Dnn::TensorCores == CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
static_assert(+Dnn::NarrowsInputs == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
static_assert(+Dnn::NarrowsSums == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
static_assert(+Dnn::Fourier == CUDNN_NUMERICAL_NOTE_FFT);
static_assert(+Dnn::Nondeterministic == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
static_assert(+Dnn::Winograd == CUDNN_NUMERICAL_NOTE_WINOGRAD);
static_assert(+Dnn::CrossCorrelation == CUDNN_CROSS_CORRELATION);
static_assert(+Dnn::ReduceAdd == CUDNN_REDUCE_TENSOR_ADD);
static_assert(+Dnn::ReduceMax == CUDNN_REDUCE_TENSOR_MAX);
static_assert(+Dnn::FallbackHeuristics == CUDNN_HEUR_MODE_FALLBACK);
static_assert(+Dnn::FastHeuristics == CUDNN_HEUR_MODE_A);

#ifdef NCCL_MAJOR
static_assert(matches(&NcclApi::getUniqueId, ncclGetUniqueId));
static_assert(matches(&NcclApi::initRank, ncclCommInitRank));
static_assert(matches(&NcclApi::destroy, ncclCommDestroy));
static_assert(matches(&NcclApi::groupStart, ncclGroupStart));
static_assert(matches(&NcclApi::groupEnd, ncclGroupEnd));
static_assert(matches(&NcclApi::allReduce, ncclAllReduce));
static_assert(matches(&NcclApi::allGather, ncclAllGather));
static_assert(NcclApi::Byte == ncclUint8);
static_assert(NcclApi::Long == ncclInt64);
static_assert(NcclApi::Float == ncclFloat32);
static_assert(NcclApi::Double == ncclFloat64);
static_assert(NcclApi::Sum == ncclSum);
static_assert(NcclApi::InvalidUsage == ncclInvalidUsage);
#endif

} // namespace gradus::cuda
