#include "interpreter/cuda/LibraryCalls.h"

#include <numeric>

namespace gradus::cuda {
namespace {

int blasType(DType dtype) {
  if (isLowPrecision(dtype))
    return dtype == DType::Half ? BlasLt::Half : BlasLt::BFloat16;
  return dtype == DType::Double ? BlasLt::Double : BlasLt::Float;
}

/// The type of `value` must be the attribute's.
template <class T>
void set(const Function<Handle, int, const void *, size_t> &setter, Handle object, int attribute, T value) {
  setter(object, attribute, &value, sizeof value);
}

class ProductCall : public LibraryCall {
public:
  ProductCall(Device &device, const Product &product, bool allowsTf32)
      : device(device), blas(device.blas()), product(product) {
    bool isDouble = product.dtype == DType::Double;
    int single = allowsTf32 && product.dtype == DType::Float ? BlasLt::ComputeTf32 : BlasLt::ComputeFloat;
    blas.createOperation(operation.out(), isDouble ? BlasLt::ComputeDouble : single,
                         isDouble ? BlasLt::Double : BlasLt::Float);
    set<int32_t>(blas.setOperation, operation, BlasLt::TransposeA, product.a.isTransposed);
    set<int32_t>(blas.setOperation, operation, BlasLt::TransposeB, product.b.isTransposed);
    if (product.hasBias) {
      set<uint32_t>(blas.setOperation, operation, BlasLt::Epilogue, BlasLt::BiasEpilogue);
      // The choice of algorithm looks at this pointer's alignment. A bias starts a buffer, as the flag does.
      set<Address>(blas.setOperation, operation, BlasLt::BiasPointer, device.failureFlag());
    }
    describe(a, product.a, product.dtype, product.m, product.k);
    describe(b, product.b, product.dtype, product.k, product.n);
    describe(d, product.d, product.resultType, product.m, product.n);
  }

  bool chooseAlgorithm(ArrayRef<Access> accesses) {
    // What NVIDIA recommends for Hopper.
    constexpr uint64_t MaxWorkspaceBytes = 32 << 20;
    Owned<> preference(blas.destroyPreference);
    blas.createPreference(preference.out());
    set<uint64_t>(blas.setPreference, preference, BlasLt::MaxWorkspace, MaxWorkspaceBytes);
    // The other schemes would round partial sums to the result's type.
    set<uint32_t>(blas.setPreference, preference, BlasLt::ReductionSchemes, BlasLt::ReduceInComputeType);
    uint32_t ofResult = alignment(accesses[2], product.d, product.resultType);
    uint32_t alignments[] = {alignment(accesses[0], product.a, product.dtype),
                             alignment(accesses[1], product.b, product.dtype), ofResult, ofResult};
    for (auto [index, bytes] : llvm::enumerate(alignments))
      set<uint32_t>(blas.setPreference, preference, BlasLt::AlignmentOfA + index, bytes);
    int count = 0;
    int status = blas.getHeuristic.attempt(blas.handle, operation, a, b, d, d, preference, 1, &choice, &count);
    if (status == BlasLt::NotSupported)
      return false;
    blas.getHeuristic.check(status);
    workspaceBytes = choice.workspaceBytes;
    return count > 0 && choice.status == 0;
  }

  void enqueue(ArrayRef<Address> operands, Address workspace) const override {
    static constexpr float Floats[] = {1, 0};
    static constexpr double Doubles[] = {1, 0};
    auto scale = [&](int index) -> const void * {
      return product.dtype == DType::Double ? static_cast<const void *>(&Doubles[index]) : &Floats[index];
    };
    if (product.hasBias)
      set<Address>(blas.setOperation, operation, BlasLt::BiasPointer, operands[3]);
    blas.multiply(blas.handle, operation, scale(0), operands[0], a, operands[1], b, scale(1), operands[2], d,
                  operands[2], d, choice.algorithm, workspace, workspaceBytes, device.stream);
  }

private:
  /// A layout describes what is in memory, before any transposition.
  void describe(Owned<> &layout, const Product::Matrix &matrix, DType dtype, int64_t rows, int64_t columns) {
    if (matrix.isTransposed)
      std::swap(rows, columns);
    blas.createLayout(layout.out(), blasType(dtype), rows, columns, matrix.leading);
    if (product.batch > 1) {
      set<int32_t>(blas.setLayout, layout, BlasLt::BatchCount, product.batch);
      set<int64_t>(blas.setLayout, layout, BlasLt::BatchStride, matrix.batchStride);
    }
  }

  /// What holds for the start of every column.
  static uint32_t alignment(const Access &access, const Product::Matrix &matrix, DType dtype) {
    return std::gcd(std::gcd(BufferAlignment, access.byteOffset),
                    std::gcd(matrix.leading, matrix.batchStride) * byteSize(dtype));
  }

  Device &device;
  Session<BlasLt> &blas;
  Product product;
  Owned<> operation{blas.destroyOperation}, a{blas.destroyLayout}, b{blas.destroyLayout}, d{blas.destroyLayout};
  BlasLt::Heuristic choice{};
};

class ConvolutionCall : public LibraryCall {
public:
  ConvolutionCall(Device &device, const Convolution &shape) : dnn(device.dnn()) {
    int dtype = shape.dtype == DType::Float ? Dnn::Float : shape.dtype == DType::Half ? Dnn::Half : Dnn::BFloat16;
    for (auto [tensor, sizes] : {std::pair(&x, shape.x), std::pair(&y, shape.y)}) {
      dnn.createTensor(tensor->out());
      dnn.setTensor(*tensor, Dnn::ChannelsLast, dtype, sizes[0], sizes[1], sizes[2], sizes[3]);
    }
    dnn.createFilter(weight.out());
    dnn.setFilter(weight, dtype, Dnn::ChannelsLast, shape.weight[0], shape.weight[1], shape.weight[2], shape.weight[3]);
    dnn.createConvolution(convolution.out());
    dnn.setConvolution(convolution, shape.padding[0], shape.padding[1], shape.stride[0], shape.stride[1],
                       shape.dilation[0], shape.dilation[1], Dnn::CrossCorrelation, Dnn::Float);
    dnn.setGroups(convolution, shape.groups);
    switch (shape.direction) {
    case Convolution::Forward: use(dnn.forward, x, weight, y); break;
    case Convolution::Input: use(dnn.backwardData, weight, y, x); break;
    case Convolution::Weight: use(dnn.backwardFilter, x, y, weight); break;
    }
  }

  bool chooseAlgorithm(bool usesTensorCores) {
    constexpr size_t MaxWorkspaceBytes = size_t{1} << 30;
    constexpr int MaxCandidates = 16;
    // Under every other setting cuDNN may round floats to TF32.
    dnn.setMath(convolution, usesTensorCores ? Dnn::TensorCoreMath : Dnn::FmaMath);
    Dnn::Performance ranked[MaxCandidates];
    int count = 0;
    if (!supports(direction->rank, dnn.handle, first, second, convolution, result, MaxCandidates, &count, ranked))
      return false;
    for (const Dnn::Performance &candidate : ArrayRef(ranked, count)) {
      if (candidate.status || candidate.determinism != Dnn::Deterministic ||
          candidate.algorithm > direction->lastDirectAlgorithm)
        continue;
      algorithm = candidate.algorithm;
      dnn.setMath(convolution, usesTensorCores ? candidate.mathType : Dnn::FmaMath);
      if (supports(direction->measure, dnn.handle, first, second, convolution, result, algorithm, &workspaceBytes) &&
          workspaceBytes <= MaxWorkspaceBytes)
        return true;
    }
    return false;
  }

  void enqueue(ArrayRef<Address> operands, Address workspace) const override {
    static constexpr float One = 1, Zero = 0;
    direction->convolve(dnn.handle, &One, first, operands[0], second, operands[1], convolution, algorithm, workspace,
                        workspaceBytes, &Zero, result, operands[2]);
  }

private:
  template <class F, class... Arguments> static bool supports(const F &function, Arguments &&...arguments) {
    int status = function.attempt(arguments...);
    if (!Dnn::isUnsupported(status))
      function.check(status);
    return status == 0;
  }

  void use(const Dnn::Direction &functions, Handle a, Handle b, Handle c) {
    std::tie(direction, first, second, result) = std::tuple(&functions, a, b, c);
  }

  Session<Dnn> &dnn;
  Owned<> x{dnn.destroyTensor}, y{dnn.destroyTensor}, weight{dnn.destroyFilter}, convolution{dnn.destroyConvolution};
  const Dnn::Direction *direction = nullptr;
  Handle first = nullptr, second = nullptr, result = nullptr;
  int algorithm = 0;
};

} // namespace

std::unique_ptr<LibraryCall> prepareProduct(Device &device, const Product &product, ArrayRef<Access> accesses,
                                            bool allowsTf32) {
  auto call = std::make_unique<ProductCall>(device, product, allowsTf32);
  return call->chooseAlgorithm(accesses) ? std::move(call) : nullptr;
}

std::unique_ptr<LibraryCall> prepareConvolution(Device &device, const Convolution &convolution, bool allowsTf32) {
  auto call = std::make_unique<ConvolutionCall>(device, convolution);
  return call->chooseAlgorithm(allowsTf32 || isLowPrecision(convolution.dtype)) ? std::move(call) : nullptr;
}

} // namespace gradus::cuda
