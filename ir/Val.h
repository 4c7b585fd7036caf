#pragma once

#include "ir/Graph.h"

namespace gradus {

class Builder;
class Dim;
using Dims = SmallVector<Dim, 4>;

/// A tensor in a graph under construction. Arithmetic on it appends nodes (`ir/Primitives.h`).
///
/// A Python number is a 0-d `Bool`, `Long` or `Double` tensor with `isNumber()` set, which type promotion ranks below
/// every tensor. So a formula need not know whether a number is a constant or is computed when the graph runs.
class Val {
public:
  /// No value.
  Val() = default;
  Val(Builder &builder, Value *value, bool isNumber = false) : owner(&builder), ssa(value), number(isNumber) {}

  explicit operator bool() const { return ssa != nullptr; }
  Builder &builder() const { return *owner; }
  Value *value() const { return ssa; }
  bool isNumber() const { return number; }
  Val asNumber(bool isNumber = true) const { return {*owner, ssa, isNumber}; }

  const Type &type() const { return ssa->type; }
  DType dtype() const { return type().dtype(); }
  int64_t rank() const { return type().rank(); }
  /// Counts a negative axis from the end, and fails if there is no such axis.
  int64_t axis(int64_t axis) const;
  Dim size(int64_t axis) const;
  Dims sizes() const;
  Dim numel() const;
  /// As `size` and `sizes`, for formulas that need constants: these fail on a size that the data decide.
  int64_t extent(int64_t axis) const;
  Ints extents() const;

  Primitive primitive() const { return ssa->primitive(); }
  /// An operand of the node that defines this value.
  Val input(unsigned index) const { return {*owner, ssa->node()->input(index)}; }
  /// The value of every element, if this is a one-element constant or a view of one.
  std::optional<Scalar> splat() const;
  /// The elements, if they depend on constants alone and are cheap to compute now.
  std::optional<Tensor> evaluate() const;

private:
  Builder *owner = nullptr;
  Value *ssa = nullptr;
  bool number = false;
};

using Vals = std::vector<Val>;

/// A size or an offset: a constant, or a 0-d `Long` of the graph. Arithmetic folds constants and else appends nodes.
class Dim {
public:
  template <std::integral T> Dim(T constant) : fixed(constant) {}
  Dim() = default;
  /// From an integer tensor of one element. The result is static if `Val::evaluate` knows it.
  explicit Dim(Val value);

  bool isStatic() const { return !varying; }
  /// Fails if the data decide it.
  int64_t constant() const;
  /// As a number.
  Val toVal(Builder &builder) const;
  /// Null if static.
  Val dynamic() const { return varying; }
  /// `Dynamic` unless static: the form that types hold.
  int64_t orDynamic() const { return isStatic() ? fixed : Dynamic; }

  /// Known to be equal now. So `a != b` means "not known to be equal"; `differ` means "known to differ".
  friend bool operator==(const Dim &a, const Dim &b);
  friend Dim operator+(const Dim &a, const Dim &b);
  friend Dim operator-(const Dim &a, const Dim &b);
  friend Dim operator*(const Dim &a, const Dim &b);
  /// Rounds toward zero.
  friend Dim operator/(const Dim &a, const Dim &b);

private:
  int64_t fixed = 0;
  Val varying;
};

inline bool differ(const Dim &a, const Dim &b) { return a.isStatic() && b.isStatic() && a != b; }
Dim minimum(const Dim &a, const Dim &b);
Dim maximum(const Dim &a, const Dim &b);
Dim product(const Dims &sizes);
Dims toDims(ArrayRef<int64_t> sizes);

/// Print `%name` (or the type, for a value without a name), `3` or `*`, and `[2, *]`, for messages.
raw_ostream &operator<<(raw_ostream &out, const Val &value);
raw_ostream &operator<<(raw_ostream &out, const Dim &dim);
std::string toString(const Dims &sizes);

} // namespace gradus
