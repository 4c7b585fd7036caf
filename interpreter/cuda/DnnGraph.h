#pragma once

#include "interpreter/cuda/LibraryCalls.h"

#include <deque>

namespace gradus::cuda {

/// An attribute of a cuDNN descriptor, with its elements.
struct Setting {
  template <class T>
  Setting(Dnn::Attribute name, Dnn::Holds holds, ArrayRef<T> elements)
      : name(name), holds(holds), count(elements.size()), words(elements.size()) {
    static_assert(sizeof(T) <= sizeof(words[0]));
    std::memcpy(words.data(), static_cast<const void *>(elements.data()), sizeof(T) * count);
  }
  /// A member of one of cuDNN's enumerations.
  Setting(Dnn::Attribute name, Dnn::Holds holds, int member) : Setting(name, holds, ArrayRef(member)) {}
  Setting(Dnn::Attribute name, Dnn::DataType type) : Setting(name, Dnn::DataTypes, type) {}
  Setting(Dnn::Attribute name, ArrayRef<int64_t> numbers) : Setting(name, Dnn::Longs, numbers) {}
  Setting(Dnn::Attribute name, Handle descriptor) : Setting(name, Dnn::Descriptors, ArrayRef(descriptor)) {}

  Dnn::Attribute name;
  Dnn::Holds holds;
  int64_t count;
  SmallVector<uint64_t> words;
};

/// Operations that cuDNN runs as one call, described through its backend API.
class DnnGraph : public LibraryCall {
public:
  struct Tensor {
    Handle descriptor = nullptr;
    Ints sizes;
  };

  /// Takes the first engine that cuDNN proposes for the operations which is deterministic
  /// and rounds no more than the types say. Null if there is none. Floats on tensor cores are TF32.
  static std::unique_ptr<LibraryCall> build(Device &device, bool allowsTensorCores, size_t maxWorkspaceBytes,
                                            function_ref<void(DnnGraph &)> addOperations);

  explicit DnnGraph(Session<Dnn> &dnn) : dnn(dnn) {}
  void enqueue(ArrayRef<Address> operands, Address workspace) const override;

  /// The job's access of that number.
  Tensor access(int number, Dnn::DataType type, const Ints &sizes, const Ints &strides);
  /// Of rank 4.
  Tensor scalar(float value);
  /// Row-major floats that an engine wants to be given memory for.
  Tensor scratch(const Ints &sizes);
  /// A result that never needs to be in memory; row-major by default.
  Tensor intermediate(const Ints &sizes, Dnn::DataType type = Dnn::Float, const Ints &strides = {});

  /// A finalized descriptor, which lives as long as the graph.
  Handle make(Dnn::Kind kind, ArrayRef<Setting> settings);
  void addOperation(Dnn::Kind kind, ArrayRef<Setting> settings) { operations.push_back(make(kind, settings)); }

  // Each adds an operation and gives its result, which is a new intermediate unless the caller has one.

  /// The others are broadcast to the first operand.
  Tensor apply(Dnn::Formula formula, ArrayRef<Tensor> operands, std::optional<Tensor> result = {});
  Tensor indexAlong(const Tensor &x, int64_t axis);
  Tensor multiply(const Tensor &a, const Tensor &b, std::optional<Tensor> result = {});
  /// Along the last axis.
  Tensor reduce(int reduction, const Tensor &x);
  /// The same memory, as `result` describes it.
  Tensor view(const Tensor &x, const Tensor &result);

private:
  /// Where a tensor that is no intermediate lies.
  struct Binding {
    enum Place : uint8_t { Access, Scalar, Scratch } place;
    /// The number of the access or of the scalar, or the offset in the workspace.
    int64_t position;
    int64_t id = 0;
  };
  /// cuDNN reads it from the host's memory when the call is enqueued.
  struct alignas(16) Scalar {
    float value;
  };

  Tensor addTensor(Dnn::DataType type, const Ints &sizes, const Ints &strides, std::optional<Binding> binding);
  Tensor addPointwise(ArrayRef<Setting> how, ArrayRef<Tensor> operands, const Tensor &result);
  /// Gives the status of finalizing it.
  int describe(Owned<> &descriptor, Dnn::Kind kind, ArrayRef<Setting> settings) const;
  Handle create(Dnn::Kind kind);
  template <class T> std::vector<T> read(Handle descriptor, Dnn::Attribute name, Dnn::Holds holds, Dnn::Kind kind = {});
  bool isExact(Handle config, bool allowsTensorCores);
  bool tryPlan(Handle config, size_t maxWorkspaceBytes);
  bool chooseEngine(bool allowsTensorCores, size_t maxWorkspaceBytes);

  Session<Dnn> &dnn;
  std::deque<Owned<>> descriptors;
  SmallVector<Handle> operations;
  std::vector<Binding> bindings;
  std::vector<Scalar> scalars;
  int64_t lastId = 0;
  /// The engine's own workspace follows.
  int64_t scratchBytes = 0;
  std::optional<Owned<>> plan;
};

} // namespace gradus::cuda
