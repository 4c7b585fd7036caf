#pragma once

#include "ir/DType.h"

namespace gradus {

class Tensor;

/// A size that is printed as `*`. After `specialize`, one that only the data decide.
inline constexpr int64_t Dynamic = -1;

/// What a tensor type says. Every part may be missing.
struct TensorInfo {
  std::optional<DType> dtype;
  std::string rareElement; ///< An element type that is printed but cannot run, such as `ComplexFloat`.
  bool sparse = false;     ///< Spelled `FloatTensor`.
  std::optional<Ints> sizes;
  std::optional<Ints> strides;
  std::optional<bool> requiresGrad;
  std::string device;

  bool operator==(const TensorInfo &) const = default;
};

/// The type of a value: immutable, and cheap to copy.
class Type {
public:
  enum class Kind : uint8_t {
    Tensor,
    Int,
    Float,
    Bool,
    Complex,
    Str,
    Scalar,
    None,
    Any,
    Device,
    Generator,
    Function,
    List,
    Optional,
    Tuple,
    NamedTuple,
    Dict,
    Union,
    Future,
    Enum,
    Class
  };

  /// `Tensor`, with nothing known.
  Type();
  /// `names` holds a named tuple's fields, or the one name of a class or an enum.
  explicit Type(Kind kind, std::vector<Type> elements = {}, std::vector<std::string> names = {});
  explicit Type(TensorInfo info);
  static Type tensor(DType dtype, ArrayRef<int64_t> sizes);
  static Type of(const Tensor &tensor);
  /// `bool`, `int` or `float`, by the category of `dtype`.
  static Type number(DType dtype);

  Kind kind() const;
  bool is(Kind other) const { return kind() == other; }
  ArrayRef<Type> elements() const;
  ArrayRef<std::string> names() const;
  const TensorInfo &info() const;

  /// Whether this is a tensor of known element type and rank, as all are after `specialize`. The rest needs that.
  bool isRanked() const { return is(Kind::Tensor) && info().dtype && info().sizes; }
  DType dtype() const { return *info().dtype; }
  ArrayRef<int64_t> sizes() const { return *info().sizes; }
  int64_t rank() const { return sizes().size(); }
  bool isStatic() const { return isRanked() && !llvm::is_contained(sizes(), Dynamic); }
  /// Only the element type and the sizes.
  Type plain() const { return tensor(dtype(), sizes()); }

  /// Whether a value of this type may stand where `wanted` is declared. What tensor types say binds nothing.
  bool isSubtypeOf(const Type &wanted) const;
  bool operator==(const Type &other) const;

private:
  struct Storage;
  std::shared_ptr<const Storage> storage;
};

/// Prints as in a graph.
raw_ostream &operator<<(raw_ostream &out, const Type &type);

} // namespace gradus
