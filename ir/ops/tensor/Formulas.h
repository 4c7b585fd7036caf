#pragma once

#include "ir/ops/Pointwise.h"

#include <limits>

// What several families of tensor operators share.

namespace gradus::formulas {

inline constexpr double Infinity = std::numeric_limits<double>::infinity();
inline constexpr double NotANumber = std::numeric_limits<double>::quiet_NaN();

/// The keyword arguments that end a factory's schema.
std::string factoryOptions(StringRef defaultType = "None");

// Checks.

/// As `check`, but decided now if `ok` depends on constants alone.
Val ensure(Val x, Val ok, StringRef message);
/// `size`, which must not be negative. `what` names it in the error.
Dim nonNegative(Builder &builder, const Dim &size, StringRef what);
Dims nonNegative(Builder &builder, const Dims &sizes);
/// Fails if the sizes are known to differ.
void requireSameSizes(Val a, Val b);
void requireRankAtLeast(Val x, int64_t rank);
/// Counts a negative axis from the end of `rank` axes. As in PyTorch, rank 0 has an axis 0.
int64_t wrapAxis(Builder &builder, int64_t axis, int64_t rank);

// Elementwise.

Val trunc(Val x);
/// -1, 0 or 1, and 0 for NaN.
Val sign(Val x);
Val isInfinite(Val x);
/// Whether the sign bit is set, so true for -0.
Val isNegative(Val x);
/// Rounds toward minus infinity, as Python's `//`. The operands have one type.
Val floorDivide(Val a, Val b);
/// A `Bool` tensor as it is, and a `Byte` one, which was a mask before PyTorch 1.2, as `Bool`.
Val asMask(Val mask);
/// The number or 0-d tensor that an operator fills with, as a `dtype` tensor.
Val fillValue(Val value, DType dtype);
/// Applies a `gradus::` function to the operands, broadcast together.
Val callBroadcast(StringRef name, const Vals &operands);

// Shapes.

Val flatten(Val x);
/// A 0-d tensor as a vector, so that it has the axis 0 that PyTorch grants it; any other as it is.
Val withAxis(Val x);
/// Removes the axis that `withAxis(original)` added.
Val withoutAddedAxis(Val result, Val original);
/// The sizes of `x`, with another at `axis`.
Dims sizesWith(Val x, int64_t axis, const Dim &size);
/// A vector, laid along `axis` of `rank` axes.
Val alongAxis(Val vector, int64_t axis, int64_t rank);
Val flip(Val x, int64_t axis);
Val stack(const Vals &parts, int64_t axis);

/// The axes that a reduction runs over, and whether they stay.
class Reduction {
public:
  /// None and an empty list both mean all axes.
  Reduction(Val x, const std::optional<Axes> &chosen, bool keepAxes);
  Reduction(Val x, Axis axis, bool keepAxes) : Reduction(x, Axes{{axis.index}}, keepAxes) {}
  /// Over all axes, to a 0-d tensor.
  explicit Reduction(Val x) : Reduction(x, std::nullopt, false) {}

  /// How many elements go into each result, as a number.
  Val count() const;
  /// For reductions that have no identity, such as `max`.
  void requireElements() const;
  /// Gives a result in which the axes stayed its final shape.
  Val finish(Val reduced) const { return keep ? reduced : squeeze(reduced, axes); }

  Ints axes;

private:
  Val input;
  bool keep;
};

/// `x` in the type that a sum or a product of it has: `dtype` if given, else `Long` for all but floating types.
Val forAccumulation(Val x, std::optional<DType> dtype);
/// The first position of the greatest (`Max`) or least (`Min`) element, or of a NaN. The axis stays.
Val positionOfExtreme(Val x, int64_t axis, Combine combine);
/// The number of elements of `sorted` along its last axis that are below each of `values`, or not above if `right`.
Val searchSorted(Val sorted, Val values, bool right);

// Indices.

/// A `Long` or `Int` tensor of indices as `Long`, checked as by `checkIndex`.
Val checkedIndices(Val indices, const Dim &size, bool wrap = false);
/// The values to store in `x`, which must have its type. Floating types may differ, as mixed precision makes them.
Val sourceFor(Val x, Val source);
/// As `scatter`, but 16-bit floats add up in `Float`.
Val scatterRounded(Val x, Val index, Val updates, int64_t axis, Combine combine);
/// The row-major positions of the true elements, whose number is `count` if the caller knows it.
Val positionsOfTrue(Val mask, const std::optional<Dim> &count = std::nullopt);
/// For each axis, the index along it of row-major positions.
Vals coordinatesOf(Val positions, const Dims &sizes);

} // namespace gradus::formulas
