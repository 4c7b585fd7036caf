#include "test/interpreter/cuda/stand-in/StandIn.h"

#include <cudnn.h>

#include <array>
#include <cstring>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.

using namespace standin;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct {
  cudaDataType type;
  cudnnTensorFormat_t format;
  int64_t n, c, h, w;

  int64_t count() const { return n * c * h * w; }
  int64_t at(int64_t item, int64_t channel, int64_t row, int64_t column) const {
    return format == CUDNN_TENSOR_NHWC ? ((item * h + row) * w + column) * c + channel
                                       : ((item * c + channel) * h + row) * w + column;
  }
};
struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::array<int, 2> padding, stride, dilation;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

using Tensor = cudnnTensorStruct;
constexpr size_t WorkspaceBytes = 3000;
/// The only one that is supported and deterministic, though it is ranked last.
constexpr int GoodAlgorithm = 1;

template <class T> cudnnStatus_t give(T *out, T value) {
  *out = value;
  return CUDNN_STATUS_SUCCESS;
}

template <class T> cudnnStatus_t destroy(T *object) {
  delete object;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe(Tensor *tensor, cudnnDataType_t type, cudnnTensorFormat_t format, int n, int c, int h, int w) {
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16,
          "the type computes in float");
  require(n > 0 && c > 0 && h > 0 && w > 0, "sizes are positive");
  cudaDataType element = type == CUDNN_DATA_FLOAT ? CUDA_R_32F : type == CUDNN_DATA_HALF ? CUDA_R_16F : CUDA_R_16BF;
  return give(tensor, {element, format, n, c, h, w});
}

struct Problem {
  Tensor x, weight, y;
  cudnnConvolutionStruct how;

  Problem(Tensor *x, Tensor *weight, Tensor *y, cudnnConvolutionStruct *how)
      : x(*x), weight(*weight), y(*y), how(*how) {
    auto count = [&](int axis, int64_t size, int64_t taps) {
      return 1 + (size + 2 * how->padding[axis] - ((taps - 1) * how->dilation[axis] + 1)) / how->stride[axis];
    };
    require(x->type == weight->type && x->type == y->type && x->format == y->format, "types and formats agree");
    require(x->n == y->n && x->c == weight->c * how->groups && y->c == weight->n && y->c % how->groups == 0 &&
                y->h == count(0, x->h, weight->h) && y->w == count(1, x->w, weight->w),
            "the sizes of a convolution fit");
  }

  template <class Performance> cudnnStatus_t rank(int wanted, int *count, Performance *results) const {
    using Algorithm = decltype(results->algo);
    require(wanted >= 3, "the stand-in ranks three algorithms");
    results[0] = {Algorithm(0), CUDNN_STATUS_SUCCESS, -1, 0, CUDNN_NON_DETERMINISTIC, CUDNN_TENSOR_OP_MATH};
    results[1] = {Algorithm(2), CUDNN_STATUS_NOT_SUPPORTED, -1, 0, CUDNN_DETERMINISTIC, CUDNN_TENSOR_OP_MATH};
    results[2] = {Algorithm(GoodAlgorithm), CUDNN_STATUS_SUCCESS, -1, 0, CUDNN_DETERMINISTIC, CUDNN_TENSOR_OP_MATH};
    *count = setting("CONVOLUTIONS", 1) ? 3 : 2;
    return static_cast<cudnnStatus_t>(setting("CUDNN_STATUS", CUDNN_STATUS_SUCCESS));
  }

  /// Calls `visit` with the places in `x`, `weight` and `y` of each multiplication.
  template <class Visit> void forEachTerm(Visit visit) const {
    for (int64_t item = 0; item < y.n; ++item)
      for (int64_t out = 0; out < y.c; ++out)
        for (int64_t position = 0; position < y.h * y.w; ++position)
          for (int64_t tap = 0; tap < weight.h * weight.w; ++tap) {
            int64_t row = position / y.w * how.stride[0] + tap / weight.w * how.dilation[0] - how.padding[0];
            int64_t column = position % y.w * how.stride[1] + tap % weight.w * how.dilation[1] - how.padding[1];
            int64_t firstChannel = out / (y.c / how.groups) * weight.c;
            for (int64_t in = 0; in < weight.c && row >= 0 && row < x.h && column >= 0 && column < x.w; ++in)
              visit({x.at(item, firstChannel + in, row, column), weight.at(out, in, 0, tap),
                     y.at(item, out, 0, position)});
          }
  }

  /// Computes the tensor number `result` of `x`, `weight` and `y` from the other two.
  cudnnStatus_t solve(cudnnHandle_t handle, int result, std::array<const void *, 3> data, const void *alpha,
                      const void *beta, int algorithm, void *workspace, size_t workspaceBytes) const {
    require(algorithm == GoodAlgorithm, "the algorithm is supported and deterministic");
    require(load(alpha, 0, CUDA_R_32F) == 1 && load(beta, 0, CUDA_R_32F) == 0, "the stand-in knows no blending");
    require(workspaceBytes >= WorkspaceBytes, "the workspace is as large as the algorithm asked");
    requireOnDevice(workspace, workspaceBytes, 16);
    std::array counts{x.count(), weight.count(), y.count()};
    for (int tensor : {0, 1, 2})
      requireOnDevice(data[tensor], counts[tensor] * byteSize(x.type), 16);
    trace(std::string("convolution to ") + std::array{"x", "weight", "y"}[result] +
          (how.math == CUDNN_FMA_MATH ? " without tensor cores" : " on tensor cores"));
    enqueue(handle->stream, [=, *this] {
      std::memset(workspace, 0xFF, workspaceBytes);
      std::vector<double> sums(counts[result]);
      int a = (result + 1) % 3, b = (result + 2) % 3;
      forEachTerm([&](std::array<int64_t, 3> at) {
        sums[at[result]] += load(data[a], at[a], x.type) * load(data[b], at[b], x.type);
      });
      for (size_t index = 0; index < sums.size(); ++index)
        store(const_cast<void *>(data[result]), index, x.type, sums[index]);
    });
    return CUDNN_STATUS_SUCCESS;
  }
};

using Descriptor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using How = cudnnConvolutionDescriptor_t;

} // namespace

const char *cudnnGetErrorString(cudnnStatus_t) { return "the stand-in refuses"; }
void cudnnGetLastErrorString(char *, size_t) {}
size_t cudnnGetCudartVersion() { return CUDA_VERSION; }
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) { return give(handle, new cudnnContext); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return give(&handle->stream, stream); }

cudnnStatus_t cudnnCreateTensorDescriptor(Descriptor *tensor) { return give(tensor, new Tensor); }
cudnnStatus_t cudnnDestroyTensorDescriptor(Descriptor tensor) { return destroy(tensor); }
cudnnStatus_t cudnnSetTensor4dDescriptor(Descriptor tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int n,
                                         int c, int h, int w) {
  return describe(tensor, type, format, n, c, h, w);
}
cudnnStatus_t cudnnCreateFilterDescriptor(Filter *filter) { return give(filter, new cudnnFilterStruct); }
cudnnStatus_t cudnnDestroyFilterDescriptor(Filter filter) { return destroy(filter); }
cudnnStatus_t cudnnSetFilter4dDescriptor(Filter filter, cudnnDataType_t type, cudnnTensorFormat_t format, int k, int c,
                                         int h, int w) {
  return describe(filter, type, format, k, c, h, w);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(How *how) { return give(how, new cudnnConvolutionStruct); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(How how) { return destroy(how); }
cudnnStatus_t cudnnSetConvolution2dDescriptor(How how, int padH, int padW, int u, int v, int dilationH, int dilationW,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t compute) {
  require(mode == CUDNN_CROSS_CORRELATION && compute == CUDNN_DATA_FLOAT, "the stand-in only correlates in float");
  return give(how, {{padH, padW}, {u, v}, {dilationH, dilationW}});
}
cudnnStatus_t cudnnSetConvolutionGroupCount(How how, int groups) { return give(&how->groups, groups); }
cudnnStatus_t cudnnSetConvolutionMathType(How how, cudnnMathType_t math) { return give(&how->math, math); }

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Descriptor x, Filter weight, How how, Descriptor y,
                                                     int wanted, int *count, cudnnConvolutionFwdAlgoPerf_t *results) {
  return Problem(x, weight, y, how).rank(wanted, count, results);
}
cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t, Filter weight, Descriptor y, How how,
                                                          Descriptor x, int wanted, int *count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t *results) {
  return Problem(x, weight, y, how).rank(wanted, count, results);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t, Descriptor x, Descriptor y, How how,
                                                            Filter weight, int wanted, int *count,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t *results) {
  return Problem(x, weight, y, how).rank(wanted, count, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Descriptor, Filter, How, Descriptor,
                                                      cudnnConvolutionFwdAlgo_t, size_t *bytes) {
  return give(bytes, WorkspaceBytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter, Descriptor, How, Descriptor,
                                                           cudnnConvolutionBwdDataAlgo_t, size_t *bytes) {
  return give(bytes, WorkspaceBytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Descriptor, Descriptor, How, Filter,
                                                             cudnnConvolutionBwdFilterAlgo_t, size_t *bytes) {
  return give(bytes, WorkspaceBytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, Descriptor x, const void *xData,
                                      Filter weight, const void *weightData, How how,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *workspace, size_t bytes,
                                      const void *beta, Descriptor y, void *yData) {
  return Problem(x, weight, y, how)
      .solve(handle, 2, {xData, weightData, yData}, alpha, beta, algorithm, workspace, bytes);
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha, Filter weight,
                                           const void *weightData, Descriptor y, const void *yData, How how,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace, size_t bytes,
                                           const void *beta, Descriptor x, void *xData) {
  return Problem(x, weight, y, how)
      .solve(handle, 0, {xData, weightData, yData}, alpha, beta, algorithm, workspace, bytes);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, Descriptor x, const void *xData,
                                             Descriptor y, const void *yData, How how,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace, size_t bytes,
                                             const void *beta, Filter weight, void *weightData) {
  return Problem(x, weight, y, how)
      .solve(handle, 1, {xData, weightData, yData}, alpha, beta, algorithm, workspace, bytes);
}

// NOLINTEND(readability-identifier-naming)
