#include "interpreter/cuda/LibraryCalls.h"

#include <cmath>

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
    if (uint32_t epilogue = (product.hasBias ? BlasLt::BiasEpilogue : 0) | (product.hasRelu ? BlasLt::ReluEpilogue : 0))
      set(blas.setOperation, operation, BlasLt::Epilogue, epilogue);
    // The choice of algorithm looks at this pointer's alignment. A bias starts a buffer, as the flag does.
    if (product.hasBias)
      set<Address>(blas.setOperation, operation, BlasLt::BiasPointer, device.failureFlag());
    describe(a, product.a, product.dtype, product.m, product.k);
    describe(b, product.b, product.dtype, product.k, product.n);
    describe(d, product.d, product.resultType, product.m, product.n);
  }

  bool chooseAlgorithm() {
    // What NVIDIA recommends for Hopper.
    constexpr uint64_t MaxWorkspaceBytes = 32 << 20;
    Owned<> preference(blas.destroyPreference);
    blas.createPreference(preference.out());
    set<uint64_t>(blas.setPreference, preference, BlasLt::MaxWorkspace, MaxWorkspaceBytes);
    // The other schemes would round partial sums to the result's type.
    set<uint32_t>(blas.setPreference, preference, BlasLt::ReductionSchemes, BlasLt::ReduceInComputeType);
    for (auto [index, matrix] : llvm::enumerate(std::array{product.a, product.b, product.d, product.d}))
      set<uint32_t>(blas.setPreference, preference, BlasLt::AlignmentOfA + index, matrix.alignment);
    int count = 0;
    int status = blas.getHeuristic.attempt(blas.handle, operation, a, b, d, d, preference, 1, &choice, &count);
    if (status == BlasLt::NotSupported)
      return false;
    blas.getHeuristic.check(status);
    workspaceBytes = choice.workspaceBytes;
    return count > 0 && choice.status == 0 && (!product.hasRelu || keepsNaN());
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

  /// How many elements lie from a matrix's first through the last of its batch.
  int64_t span(const Product::Matrix &matrix, int64_t rows, int64_t columns) const {
    if (matrix.isTransposed)
      std::swap(rows, columns);
    return (product.batch - 1) * matrix.batchStride + (columns - 1) * matrix.leading + rows;
  }

  /// PyTorch's ReLU passes a NaN on. NVIDIA does not say what the epilogue does with one, so the algorithm is tried.
  bool keepsNaN() const {
    // These bits are a NaN in every floating type.
    constexpr unsigned char AllOnes = 0xFF;
    int64_t width = byteSize(product.dtype), results = span(product.d, product.m, product.n);
    int64_t bytes = width * std::max(span(product.a, product.m, product.k), span(product.b, product.k, product.n));
    StringRef purpose = "a trial of cuBLASLt";
    Memory operands = device.allocate(bytes, purpose), result = device.allocate(results * width, purpose),
           workspace = device.allocate(workspaceBytes, purpose);
    device.driver.fill(*operands, AllOnes, bytes, device.stream);
    device.driver.fill(*result, 0, results * width, device.stream);
    enqueue({*operands, *operands, *result, *operands}, *workspace);
    return llvm::all_of(Ints{0, results - 1}, [&](int64_t position) {
      Tensor element(product.dtype, {});
      device.download(element, *result + position * width);
      return std::isnan(element.get(0).toDouble());
    });
  }

  Device &device;
  Session<BlasLt> &blas;
  Product product;
  Owned<> operation{blas.destroyOperation}, a{blas.destroyLayout}, b{blas.destroyLayout}, d{blas.destroyLayout};
  BlasLt::Heuristic choice{};
};

} // namespace

std::unique_ptr<LibraryCall> prepareCall(Device &device, const Product &product, bool allowsTf32) {
  auto call = std::make_unique<ProductCall>(device, product, allowsTf32);
  return call->chooseAlgorithm() ? std::move(call) : nullptr;
}

} // namespace gradus::cuda
