#pragma once

#include "ir/Builder.h"

// The vocabulary of formulas. The primitives themselves neither broadcast nor promote: these functions insert `expand`
// and `convert` as PyTorch would, and skip what changes nothing. Axes may be negative.
//
// Every step rounds to its element type, so a formula on 16-bit tensors starts with `widen` and converts once at the
// end.

namespace gradus {

/// A `Val`, a `Dim` or a C++ number, as an operand of arithmetic.
class Operand {
public:
  Operand(Val value) : value(value) {}
  Operand(const Dim &dim) : value(dim.dynamic()), number(dim.isStatic() ? dim.constant() : 0) {}
  Operand(Scalar number) : number(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number(number) {}

  /// Null for a C++ number.
  Builder *builder() const { return value ? &value.builder() : nullptr; }
  Val toVal(Builder &builder) const { return value ? value : builder.number(number); }

private:
  Val value;
  Scalar number;
};

// Types and shapes.

/// `torch.result_type`: within a category, tensors with axes outrank 0-d ones, which outrank numbers.
DType resultType(ArrayRef<Val> values);
Val convert(Val x, DType dtype);
/// Converts to `computeType`.
Val widen(Val x);
Dims broadcastSizes(ArrayRef<Val> values);
/// Adds leading axes and expands. Fails if the sizes do not broadcast.
Val broadcastTo(Val x, const Dims &sizes);
/// The inverse of `broadcastTo`, for gradients.
Val sumTo(Val x, const Dims &sizes);
/// 0, 1, ..., count - 1.
Ints range(int64_t count);

// Sources.

Val full(Builder &builder, const Dims &sizes, Operand value, DType dtype);
Val fullLike(Val x, Operand value);
/// The `Long` vector 0, 1, ..., count - 1.
Val iota(Builder &builder, const Dim &count);
/// Each element's index along `axis`, with the rank of `x` and size 1 along the other axes.
Val indicesAlong(Val x, int64_t axis);

// Elementwise. Two numbers give a number.

/// Promotes, broadcasts and applies an elementwise primitive.
Val elementwise(Primitive primitive, ArrayRef<Operand> operands);
Val operator-(Val x);
Val abs(Val x);
Val floor(Val x);
Val ceil(Val x);
/// Ties go to the even neighbour.
Val round(Val x);
// These take floating operands.
Val sqrt(Val x);
Val exp(Val x);
Val log(Val x);
Val tanh(Val x);
Val erf(Val x);
Val sigmoid(Val x);
Val expm1(Val x);
Val log1p(Val x);
Val sin(Val x);
Val cos(Val x);
Val pow(Operand a, Operand b);
Val atan2(Operand y, Operand x);

/// Holds when an expression has a `Val` in it, so that `Dim` keeps its own arithmetic.
template <class A, class B>
concept ValExpression = (std::same_as<A, Val> || std::same_as<B, Val>) && std::convertible_to<A, Operand> &&
                        std::convertible_to<B, Operand>;

// clang-format off
template <class A, ValExpression<A> B> Val operator+(A a, B b) { return elementwise(Primitive::Add, {a, b}); }
template <class A, ValExpression<A> B> Val operator-(A a, B b) { return elementwise(Primitive::Sub, {a, b}); }
template <class A, ValExpression<A> B> Val operator*(A a, B b) { return elementwise(Primitive::Mul, {a, b}); }
/// Integers round toward zero.
template <class A, ValExpression<A> B> Val operator/(A a, B b) { return elementwise(Primitive::Div, {a, b}); }
/// Has the sign of `a`, as in C.
template <class A, ValExpression<A> B> Val operator%(A a, B b) { return elementwise(Primitive::Rem, {a, b}); }
template <class A, ValExpression<A> B> Val operator&(A a, B b) { return elementwise(Primitive::And, {a, b}); }
template <class A, ValExpression<A> B> Val operator|(A a, B b) { return elementwise(Primitive::Or, {a, b}); }
template <class A, ValExpression<A> B> Val operator^(A a, B b) { return elementwise(Primitive::Xor, {a, b}); }
template <class A, ValExpression<A> B> Val operator==(A a, B b) { return elementwise(Primitive::Eq, {a, b}); }
template <class A, ValExpression<A> B> Val operator!=(A a, B b) { return elementwise(Primitive::Ne, {a, b}); }
template <class A, ValExpression<A> B> Val operator<(A a, B b) { return elementwise(Primitive::Lt, {a, b}); }
template <class A, ValExpression<A> B> Val operator<=(A a, B b) { return elementwise(Primitive::Le, {a, b}); }
template <class A, ValExpression<A> B> Val operator>(A a, B b) { return elementwise(Primitive::Lt, {b, a}); }
template <class A, ValExpression<A> B> Val operator>=(A a, B b) { return elementwise(Primitive::Le, {b, a}); }
// clang-format on

/// Logical for `Bool`, else bitwise.
Val operator~(Val x);
Val shiftLeft(Operand a, Operand bits);
/// Keeps the sign.
Val shiftRight(Operand a, Operand bits);
/// NaN wins. A tie shares the gradient equally.
Val max(Operand a, Operand b);
Val min(Operand a, Operand b);
Val where(Val condition, Operand whenTrue, Operand whenFalse);
Val isNaN(Val x);
Val isFinite(Val x);
/// The same values, through which no gradient passes.
Val detach(Val x);
/// `x`, once every element of `ok` is true. Else the run fails here, with an offending element in place of `{}`.
Val check(Val x, Val ok, StringRef message);
/// `index` as `Long`, checked against [0, size). With `wrap`, [-size, 0) counts from the end.
Val checkIndex(Val index, const Dim &size, StringRef what = "index", bool wrap = false);

// Views and data movement.

Val reshape(Val x, const Dims &sizes);
Val permute(Val x, ArrayRef<int64_t> order);
Val transpose(Val x, int64_t a, int64_t b);
Val moveAxis(Val x, int64_t from, int64_t to);
/// Inserts an axis of size 1, at `axis` of the result.
Val unsqueeze(Val x, int64_t axis);
/// Removes axes of size 1.
Val squeeze(Val x, ArrayRef<int64_t> axes);
/// Elements `start + i * step` along `axis`, for i below `size`. `step` may be negative.
Val slice(Val x, int64_t axis, const Dim &start, const Dim &size, int64_t step = 1);
/// The transpose of `slice`: `axis` grows to `size`, `x` lands at `start + i * step`, and `fill` is everywhere else.
Val embed(Val x, int64_t axis, const Dim &start, const Dim &size, int64_t step = 1, Scalar fill = 0);
/// Adds elements at both ends of `axis`; a negative count removes them.
Val pad(Val x, int64_t axis, int64_t before, int64_t after, Scalar fill = 0);
/// Sliding windows: `axis` counts the windows that fit, and a new last axis runs through each.
Val window(Val x, int64_t axis, int64_t size, int64_t step = 1, int64_t dilation = 1);
/// The operands have one element type.
Val concat(const Vals &parts, int64_t axis);

// Indexing. `index` is `Long`, has the rank of `x`, and is broadcast along the other axes. It is clamped, so check it.

enum class Combine : uint8_t { Set, Add, Mul, Max, Min };
StringRef nameOf(Combine combine);
/// Reads the `combine` attribute of a scatter, a reduction or a scan.
Combine combineOf(const Node &node);
/// The value that `combine` leaves unchanged.
Scalar identityOf(Combine combine, DType dtype);

/// `torch.gather`.
Val gather(Val x, Val index, int64_t axis);
/// `torch.index_select`, with a vector of indices.
Val take(Val x, Val indices, int64_t axis);
/// `torch.scatter`, in order along `axis`. `Set` and `Add` have gradients.
Val scatter(Val x, Val index, Val updates, int64_t axis, Combine combine);

// Reductions. Reduced axes stay, with size 1. No axes means no reduction. 16-bit floats accumulate in `Float`.

Val reduce(Val x, ArrayRef<int64_t> axes, Combine combine);
Val sum(Val x, ArrayRef<int64_t> axes);
/// Over all axes, to a 0-d tensor.
Val reduceAll(Val x, Combine combine);
/// Inclusive, by `Add`, `Mul`, `Max` or `Min`. Only `Add` has a gradient.
Val scan(Val x, int64_t axis, Combine combine);
/// The stable order along `axis`, as `Long`. NaN is the greatest.
Val argsort(Val x, int64_t axis, bool descending = false);
/// `sum(a * b, axes)` for operands of one type and rank, where a size of 1 broadcasts. The result has `computeType`.
Val contract(Val a, Val b, ArrayRef<int64_t> axes);

} // namespace gradus
