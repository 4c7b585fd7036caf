#include "test/interpreter/cuda/stand-in/StandIn.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.

using namespace standin;

size_t standin::byteSize(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

double standin::load(const void *base, int64_t index, cudaDataType type) {
  switch (type) {
  case CUDA_R_64F: return static_cast<const double *>(base)[index];
  case CUDA_R_32F: return static_cast<const float *>(base)[index];
  case CUDA_R_16F: return __half2float(static_cast<const __half *>(base)[index]);
  default: return __bfloat162float(static_cast<const __nv_bfloat16 *>(base)[index]);
  }
}

void standin::store(void *base, int64_t index, cudaDataType type, double value) {
  switch (type) {
  case CUDA_R_64F: static_cast<double *>(base)[index] = value; break;
  case CUDA_R_32F: static_cast<float *>(base)[index] = value; break;
  case CUDA_R_16F: static_cast<__half *>(base)[index] = __float2half(value); break;
  default: static_cast<__nv_bfloat16 *>(base)[index] = __float2bfloat16(value);
  }
}

namespace {

constexpr size_t WorkspaceBytes = 1000;

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transposeA = CUBLAS_OP_N, transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr;

  bool hasRelu() const { return epilogue == CUBLASLT_EPILOGUE_RELU || epilogue == CUBLASLT_EPILOGUE_RELU_BIAS; }
};

/// Column by column.
struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batchStride = 0;

  size_t bytes() const { return ((batch - 1) * batchStride + (columns - 1) * leading + rows) * byteSize(type); }
  int64_t at(int64_t matrix, int64_t row, int64_t column, bool isTransposed = false) const {
    return matrix * batchStride + (isTransposed ? column + row * leading : row + column * leading);
  }
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

template <class T> T &as(void *handle) { return *static_cast<T *>(handle); }

template <class Handle, class T> cublasStatus_t create(Handle *handle, T object) {
  *handle = reinterpret_cast<Handle>(new T(object));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T> cublasStatus_t destroy(void *handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T> cublasStatus_t assign(T &field, const void *value, size_t bytes) {
  require(bytes == sizeof field, "an attribute has its documented size");
  std::memcpy(static_cast<void *>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// Gives the number of terms.
int64_t validate(const Operation &operation, const Layout &a, const Layout &b, const Layout &d) {
  for (const Layout &layout : {a, b, d})
    require(layout.leading >= layout.rows && layout.batch == d.batch, "leading dimensions and batches fit");
  auto [m, k] = operation.transposeA == CUBLAS_OP_T ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
  auto [terms, n] = operation.transposeB == CUBLAS_OP_T ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
  require(m == d.rows && n == d.columns && k == terms, "the sizes of a product fit");
  bool isDouble = a.type == CUDA_R_64F;
  require(a.type == b.type && (d.type == a.type || (d.type == CUDA_R_32F && !isDouble)) &&
              operation.scale == (isDouble ? CUDA_R_64F : CUDA_R_32F) &&
              (operation.compute == (isDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) ||
               (operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type == CUDA_R_32F)),
          "the types are a row of cublasLtMatmul's table");
  require(operation.epilogue == (operation.hasRelu()
                                     ? (operation.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU)
                                     : (operation.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT)),
          "a bias comes with its epilogue");
  return k;
}

} // namespace

const char *cublasLtGetStatusString(cublasStatus_t) { return "the stand-in refuses"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) { return create(handle, 0); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *handle, cublasComputeType_t compute, cudaDataType scale) {
  return create(handle, Operation{compute, scale});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy<Operation>(handle); }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
  auto &operation = as<Operation>(handle);
  switch (attribute) {
  case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.transposeA, value, bytes);
  case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.transposeB, value, bytes);
  case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, bytes);
  case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, bytes);
  default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create(handle, Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy<Layout>(handle); }
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *value,
                                                size_t bytes) {
  switch (attribute) {
  case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return assign(as<Layout>(handle).batch, value, bytes);
  case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return assign(as<Layout>(handle).batchStride, value, bytes);
  default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *handle) {
  return create(handle, Preference());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy<Preference>(handle);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
                                                    size_t bytes) {
  auto &preference = as<Preference>(handle);
  switch (attribute) {
  case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(preference.workspace, value, bytes);
  case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(preference.schemes, value, bytes);
  case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(preference.alignments[0], value, bytes);
  case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(preference.alignments[1], value, bytes);
  case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(preference.alignments[2], value, bytes);
  case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(preference.alignments[3], value, bytes);
  default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

/// The algorithm relies on all the alignment that was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[], int *count) {
  validate(as<Operation>(operation), as<Layout>(a), as<Layout>(b), as<Layout>(d));
  if (!setting(as<Operation>(operation).bias ? "BIASES" : "PRODUCTS", 1))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  results[0] = {.workspaceSize = std::min(WorkspaceBytes, as<Preference>(preference).workspace)};
  std::copy_n(as<Preference>(preference).alignments.begin(), 4, results[0].algo.data);
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t descriptor, const void *alpha, const void *A,
                              cublasLtMatrixLayout_t layoutA, const void *B, cublasLtMatrixLayout_t layoutB,
                              const void *beta, const void *C, cublasLtMatrixLayout_t layoutC, void *D,
                              cublasLtMatrixLayout_t layoutD, const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspaceBytes, cudaStream_t stream) {
  Operation operation = as<Operation>(descriptor);
  Layout a = as<Layout>(layoutA), b = as<Layout>(layoutB), d = as<Layout>(layoutD);
  int64_t terms = validate(operation, a, b, d);
  require(C == D && layoutC == layoutD && load(alpha, 0, operation.scale) == 1 && load(beta, 0, operation.scale) == 0,
          "the stand-in knows only plain products");
  require(workspaceBytes >= WorkspaceBytes, "the workspace is as large as the algorithm asked");
  requireOnDevice(workspace, workspaceBytes, 256);
  requireOnDevice(A, a.bytes(), algorithm->data[0]);
  requireOnDevice(B, b.bytes(), algorithm->data[1]);
  requireOnDevice(D, d.bytes(), algorithm->data[3]);
  if (operation.bias)
    requireOnDevice(operation.bias, d.rows * byteSize(d.type), 256);
  trace("product " + std::to_string(d.batch) + "x" + std::to_string(d.columns) + "x" + std::to_string(d.rows) + "x" +
        std::to_string(terms) + " of " + std::to_string(8 * byteSize(a.type)) + " bits" +
        (operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? " tf32" : "") + (operation.bias ? " bias" : "") +
        (operation.hasRelu() ? " relu" : "") +
        (*std::min_element(algorithm->data, algorithm->data + 4) >= 16 ? ", aligned" : ""));
  bool keepsNaN = setting("RELU_KEEPS_NAN", 1);
  enqueue(stream, [=] {
    std::memset(workspace, 0xFF, workspaceBytes);
    for (int64_t matrix = 0; matrix < d.batch; ++matrix)
      for (int64_t column = 0; column < d.columns; ++column)
        for (int64_t row = 0; row < d.rows; ++row) {
          double sum = operation.bias ? load(operation.bias, row, d.type) : 0;
          for (int64_t term = 0; term < terms; ++term)
            sum += load(A, a.at(matrix, row, term, operation.transposeA), a.type) *
                   load(B, b.at(matrix, term, column, operation.transposeB), b.type);
          if (operation.hasRelu() && !(keepsNaN && std::isnan(sum)))
            sum = std::fmax(sum, 0);
          store(D, d.at(matrix, row, column), d.type, sum);
        }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
