#pragma once

#include "ir/Diagnostic.h"

// The parts of NVIDIA's libraries that the backend calls, declared here so that it builds without the toolkit. The
// tests compare every signature and constant with NVIDIA's headers.

namespace gradus::cuda {

using Handle = void *;
using Address = uint64_t;

/// A shared library, which stays loaded. Every failure throws a `Diagnostic`.
class Library {
public:
  /// Loads the first of `files` that is installed.
  Library(StringRef title, ArrayRef<std::string> files);
  Library(const Library &) = delete;
  virtual ~Library() = default;

  void *find(const char *symbol) const;
  void check(int status, StringRef function) const;
  virtual std::string describe(int /*status*/) const { return {}; }

private:
  std::string title;
  void *handle = nullptr;
};

/// A function that gives a status, which is 0 for success.
template <class... Parameters> class Function {
public:
  Function(const Library *library, const char *name)
      : library(*library), name(name), pointer(reinterpret_cast<int (*)(Parameters...)>(library->find(name))) {}

  int attempt(Parameters... arguments) const { return pointer(arguments...); }
  void check(int status) const { library.check(status, name); }
  void operator()(Parameters... arguments) const { check(attempt(arguments...)); }

private:
  const Library &library;
  const char *name;
  int (*pointer)(Parameters...);
};

/// Owns a handle, which the function that creates it writes through `out`.
template <class T = Handle> class Owned {
public:
  explicit Owned(const Function<T> &destroy) : destroy(destroy) {}
  Owned(const Owned &) = delete;
  ~Owned() {
    if (handle)
      destroy.attempt(handle);
  }

  T *out() { return &handle; }
  operator T() const { return handle; }

private:
  const Function<T> &destroy;
  T handle{};
};

struct Driver : Library {
  static constexpr int OutOfMemory = 2, NoDevice = 100;
  static constexpr int CapabilityMajor = 75, CapabilityMinor = 76;
  static constexpr int NonBlockingStream = 1, UntimedEvent = 2, RelaxedCapture = 2;
  static constexpr int ErrorLog = 5, ErrorLogBytes = 6;

  Driver() : Library("the NVIDIA driver", {"libcuda.so.1"}) {}
  std::string describe(int status) const override;

  Function<int, const char **> getErrorString{this, "cuGetErrorString"};
  Function<int *> getVersion{this, "cuDriverGetVersion"};
  Function<unsigned> init{this, "cuInit"};
  Function<int *> getDeviceCount{this, "cuDeviceGetCount"};
  Function<int *, int> getDevice{this, "cuDeviceGet"};
  Function<int *, int, int> getAttribute{this, "cuDeviceGetAttribute"};
  Function<Handle *, int> retainContext{this, "cuDevicePrimaryCtxRetain"};
  Function<Handle> setContext{this, "cuCtxSetCurrent"};

  Function<size_t *, size_t *> getMemoryInfo{this, "cuMemGetInfo_v2"};
  Function<Address *, size_t> allocate{this, "cuMemAlloc_v2"};
  Function<Address> free{this, "cuMemFree_v2"};
  Function<void **, size_t, unsigned> allocatePinned{this, "cuMemHostAlloc"};
  Function<void *> freePinned{this, "cuMemFreeHost"};
  Function<Address, const void *, size_t, Handle> upload{this, "cuMemcpyHtoDAsync_v2"};
  Function<void *, Address, size_t, Handle> download{this, "cuMemcpyDtoHAsync_v2"};
  Function<Address, Address, size_t, Handle> copy{this, "cuMemcpyDtoDAsync_v2"};
  Function<Address, unsigned char, size_t, Handle> fill{this, "cuMemsetD8Async"};

  Function<Handle *, unsigned> createStream{this, "cuStreamCreate"};
  Function<Handle> destroyStream{this, "cuStreamDestroy_v2"};
  Function<Handle> synchronizeStream{this, "cuStreamSynchronize"};
  Function<Handle, Handle, unsigned> streamWaitEvent{this, "cuStreamWaitEvent"};
  Function<Handle *, unsigned> createEvent{this, "cuEventCreate"};
  Function<Handle> destroyEvent{this, "cuEventDestroy_v2"};
  Function<Handle, Handle> recordEvent{this, "cuEventRecord"};
  Function<Handle> synchronizeEvent{this, "cuEventSynchronize"};

  Function<Handle *, const void *, unsigned, int *, void **> loadModule{this, "cuModuleLoadDataEx"};
  Function<Handle> unloadModule{this, "cuModuleUnload"};
  Function<Handle *, Handle, const char *> getFunction{this, "cuModuleGetFunction"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void **, void **>
      launch{this, "cuLaunchKernel"};

  Function<Handle, int> beginCapture{this, "cuStreamBeginCapture_v2"};
  Function<Handle, Handle *> endCapture{this, "cuStreamEndCapture"};
  Function<Handle *, Handle, unsigned long long> instantiateGraph{this, "cuGraphInstantiateWithFlags"};
  Function<Handle, Handle> launchGraph{this, "cuGraphLaunch"};
  Function<Handle> destroyGraph{this, "cuGraphDestroy"};
  Function<Handle> destroyExecutable{this, "cuGraphExecDestroy"};
};

struct BlasLt : Library {
  static constexpr int Float = 0, Double = 1, Half = 2, BFloat16 = 14;
  static constexpr int ComputeFloat = 68, ComputeDouble = 70, ComputeTf32 = 77;
  static constexpr int TransposeA = 3, TransposeB = 4, Epilogue = 7, BiasPointer = 8;
  /// These combine as bits.
  static constexpr int ReluEpilogue = 2, BiasEpilogue = 4;
  static constexpr int BatchCount = 5, BatchStride = 6;
  /// The alignments of B, C and D follow that of A.
  static constexpr int MaxWorkspace = 1, ReductionSchemes = 3, AlignmentOfA = 5;
  static constexpr int ReduceInComputeType = 2;
  static constexpr int NotSupported = 15;

  struct Heuristic {
    uint64_t algorithm[8];
    size_t workspaceBytes;
    int status;
    float waves;
    int reserved[4];
  };

  /// Takes the latest release that a driver for this major version of CUDA can run.
  explicit BlasLt(int driverMajor);
  std::string describe(int status) const override;

  Function<Handle *> create{this, "cublasLtCreate"};
  Function<Handle> destroy{this, "cublasLtDestroy"};
  Function<Handle *, int, int> createOperation{this, "cublasLtMatmulDescCreate"};
  Function<Handle, int, const void *, size_t> setOperation{this, "cublasLtMatmulDescSetAttribute"};
  Function<Handle> destroyOperation{this, "cublasLtMatmulDescDestroy"};
  Function<Handle *, int, uint64_t, uint64_t, int64_t> createLayout{this, "cublasLtMatrixLayoutCreate"};
  Function<Handle, int, const void *, size_t> setLayout{this, "cublasLtMatrixLayoutSetAttribute"};
  Function<Handle> destroyLayout{this, "cublasLtMatrixLayoutDestroy"};
  Function<Handle *> createPreference{this, "cublasLtMatmulPreferenceCreate"};
  Function<Handle, int, const void *, size_t> setPreference{this, "cublasLtMatmulPreferenceSetAttribute"};
  Function<Handle> destroyPreference{this, "cublasLtMatmulPreferenceDestroy"};
  Function<Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Heuristic *, int *> getHeuristic{
      this, "cublasLtMatmulAlgoGetHeuristic"};
  Function<Handle, Handle, const void *, Address, Handle, Address, Handle, const void *, Address, Handle, Address,
           Handle, const void *, Address, size_t, Handle>
      multiply{this, "cublasLtMatmul"};
};

struct Dnn : Library {
  // clang-format off
  enum DataType : int { Float = 0, Half = 2, Int32 = 4, BFloat16 = 9, Boolean = 11 };
  enum Kind : int {
    Pointwise = 0, Convolution = 1, Engine = 2, EngineConfig = 3, Heuristics = 4, ExecutionPlan = 5,
    ForwardOperation = 10, BackwardFilterOperation = 11, BackwardDataOperation = 12, PointwiseOperation = 13,
    OperationGraph = 15, VariantPack = 16, Tensor = 17, Matmul = 18, MatmulOperation = 19, Reduction = 21,
    ReductionOperation = 22, ReshapeOperation = 31,
  };
  enum Attribute : int {
    PointwiseMode = 0, PointwisePrecision = 1, PointwiseAxis = 9,
    ConvolutionPrecision = 100, ConvolutionMode = 101, Dilations = 102, FilterStrides = 103, PostPaddings = 104,
    PrePaddings = 105, SpatialRank = 106,
    HeuristicsMode = 200, HeuristicsGraph = 201, HeuristicsResults = 202, ConfigEngine = 300,
    PlanHandle = 400, PlanConfig = 401, PlanWorkspace = 402,
    ForwardAlpha = 700, ForwardBeta = 701, ForwardHow = 702, ForwardW = 703, ForwardX = 704, ForwardY = 705,
    DataAlpha = 706, DataBeta = 707, DataHow = 708, DataW = 709, DataX = 710, DataY = 711,
    FilterAlpha = 712, FilterBeta = 713, FilterHow = 714, FilterW = 715, FilterX = 716, FilterY = 717,
    PointwiseHow = 750, PointwiseX = 751, PointwiseB = 752, PointwiseY = 753, PointwiseT = 758,
    GraphHandle = 800, GraphOperations = 801,
    TensorAlignment = 900, TensorType = 901, TensorSizes = 902, TensorStrides = 903, TensorId = 906,
    TensorIsVirtual = 907, TensorIsByValue = 908,
    PackIds = 1000, PackPointers = 1001, PackWorkspace = 1003, EngineNotes = 1303,
    MatmulPrecision = 1500, MatmulA = 1520, MatmulB = 1521, MatmulC = 1522, MatmulHow = 1523,
    ReductionOperator = 1600, ReductionPrecision = 1601, ReductionX = 1610, ReductionY = 1611, ReductionHow = 1612,
    ReshapeX = 2200, ReshapeY = 2201,
  };
  /// What an attribute's elements are.
  enum Holds : int {
    Handles = 0, DataTypes = 1, Booleans = 2, Longs = 3, Floats = 4, Pointers = 6, ConvolutionModes = 7,
    HeuristicsModes = 8, Notes = 11, PointwiseModes = 14, Descriptors = 15, ReductionOperators = 18,
  };
  enum Formula : int {
    Add = 0, Mul = 1, Div = 6, Sub = 9, Exp = 13, Log = 15, AtLeast = 303, IndexAlongAxis = 501, Select = 601,
  };
  enum Note : int { TensorCores = 0, NarrowsInputs = 1, NarrowsSums = 2, Fourier = 3, Nondeterministic = 4, Winograd = 5 };
  // clang-format on
  static constexpr int CrossCorrelation = 1, ReduceAdd = 0, ReduceMax = 3, FallbackHeuristics = 2, FastHeuristics = 3;

  /// Also loads what cuDNN would load later, and abort without.
  explicit Dnn(int driverMajor);
  /// Whether a status blames the problem, and neither the installation nor the caller.
  static bool isUnsupported(int status) {
    return status >= 3000 && status <= 3012 && (status <= 3004 || status >= 3010);
  }
  std::string describe(int status) const override;
  /// 9.10.2 is 91002.
  size_t version() const;

  Function<Handle *> create{this, "cudnnCreate"};
  Function<Handle> destroy{this, "cudnnDestroy"};
  Function<Handle, Handle> setStream{this, "cudnnSetStream"};
  Function<Kind, Handle *> createDescriptor{this, "cudnnBackendCreateDescriptor"};
  Function<Handle> destroyDescriptor{this, "cudnnBackendDestroyDescriptor"};
  Function<Handle, Attribute, Holds, int64_t, const void *> set{this, "cudnnBackendSetAttribute"};
  Function<Handle, Attribute, Holds, int64_t, int64_t *, void *> get{this, "cudnnBackendGetAttribute"};
  Function<Handle> finalize{this, "cudnnBackendFinalize"};
  Function<Handle, Handle, Handle> execute{this, "cudnnBackendExecute"};
};

} // namespace gradus::cuda
