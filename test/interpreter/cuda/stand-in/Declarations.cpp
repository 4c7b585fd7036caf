// Compiles only if the backend declares NVIDIA's functions and constants as NVIDIA's headers do.

#include "interpreter/cuda/Api.h"

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

namespace gradus::cuda {

/// Whether a call passes both types in the same way, and what they point at has one size where both say.
template <class Ours, class Theirs> constexpr bool isPassedAlike() {
  using A = std::remove_pointer_t<Ours>;
  using B = std::remove_pointer_t<Theirs>;
  // NOLINTBEGIN(bugprone-sizeof-expression): handles are pointers.
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<A>)
    return std::is_pointer_v<Theirs> && sizeof(A) == sizeof(B);
  else
    return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs> && !std::is_class_v<Theirs>;
  // NOLINTEND(bugprone-sizeof-expression)
}

template <class Owner, class... Ours, class Status, class... Theirs>
constexpr bool matches(Function<Ours...> Owner::*, Status (*)(Theirs...)) {
  return sizeof(Status) == sizeof(int) && (isPassedAlike<Ours, Theirs>() && ...);
}

static_assert(matches(&Driver::getErrorString, cuGetErrorString));
static_assert(matches(&Driver::getVersion, cuDriverGetVersion));
static_assert(matches(&Driver::init, cuInit));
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
static_assert(matches(&Dnn::createTensor, cudnnCreateTensorDescriptor));
static_assert(matches(&Dnn::setTensor, cudnnSetTensor4dDescriptor));
static_assert(matches(&Dnn::destroyTensor, cudnnDestroyTensorDescriptor));
static_assert(matches(&Dnn::createFilter, cudnnCreateFilterDescriptor));
static_assert(matches(&Dnn::setFilter, cudnnSetFilter4dDescriptor));
static_assert(matches(&Dnn::destroyFilter, cudnnDestroyFilterDescriptor));
static_assert(matches(&Dnn::createConvolution, cudnnCreateConvolutionDescriptor));
static_assert(matches(&Dnn::setConvolution, cudnnSetConvolution2dDescriptor));
static_assert(matches(&Dnn::setGroups, cudnnSetConvolutionGroupCount));
static_assert(matches(&Dnn::setMath, cudnnSetConvolutionMathType));
static_assert(matches(&Dnn::destroyConvolution, cudnnDestroyConvolutionDescriptor));
static_assert(matches(&Dnn::Direction::rank, cudnnGetConvolutionForwardAlgorithm_v7));
static_assert(matches(&Dnn::Direction::measure, cudnnGetConvolutionForwardWorkspaceSize));
static_assert(matches(&Dnn::Direction::convolve, cudnnConvolutionForward));
static_assert(matches(&Dnn::Direction::rank, cudnnGetConvolutionBackwardDataAlgorithm_v7));
static_assert(matches(&Dnn::Direction::measure, cudnnGetConvolutionBackwardDataWorkspaceSize));
static_assert(matches(&Dnn::Direction::convolve, cudnnConvolutionBackwardData));
static_assert(matches(&Dnn::Direction::rank, cudnnGetConvolutionBackwardFilterAlgorithm_v7));
static_assert(matches(&Dnn::Direction::measure, cudnnGetConvolutionBackwardFilterWorkspaceSize));
static_assert(matches(&Dnn::Direction::convolve, cudnnConvolutionBackwardFilter));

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
static_assert(BlasLt::BatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(BlasLt::BatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(BlasLt::MaxWorkspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(BlasLt::ReductionSchemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(BlasLt::AlignmentOfA == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
static_assert(BlasLt::ReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(BlasLt::NotSupported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(Dnn::Float == CUDNN_DATA_FLOAT);
static_assert(Dnn::Half == CUDNN_DATA_HALF);
static_assert(Dnn::BFloat16 == CUDNN_DATA_BFLOAT16);
static_assert(Dnn::TensorCoreMath == CUDNN_TENSOR_OP_MATH);
static_assert(Dnn::FmaMath == CUDNN_FMA_MATH);
static_assert(Dnn::ChannelsLast == CUDNN_TENSOR_NHWC);
static_assert(Dnn::CrossCorrelation == CUDNN_CROSS_CORRELATION);
static_assert(Dnn::Deterministic == CUDNN_DETERMINISTIC);

} // namespace gradus::cuda
