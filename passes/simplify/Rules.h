#pragma once

#include "ir/Primitives.h"

// The rules of `simplify`. Each sees operands that are simplified already.

namespace gradus::simplification {

// Constants.

/// The value of every element, if `x` is a constant of one element or an expansion of one.
std::optional<Scalar> splatOf(Val x);
/// The form that `splatOf` knows, with a static `type`.
Val makeSplat(Builder &builder, const Type &type, Scalar value);
/// Carries sizes forward that have become constants since the node was made.
std::optional<Vals> refineSizes(Builder &builder, Node &node);
std::optional<Val> foldSize(Val y);
std::optional<Val> foldSplatView(Val y);
std::optional<Val> foldSmallResult(Val y);
std::optional<Val> dropTrueCheck(Val y);

// Views and data movement.

/// Whether the result and the operands have static sizes, and no attribute is left to the run.
bool isStatic(const Node &node);
std::optional<Val> dropIdentityMove(Val y);
/// A step or a dilation that is longer than its axis is never taken. It becomes that length, so that no stride
/// overflows.
std::optional<Val> shortenIdleStep(Val y);
std::optional<Val> mergeViews(Val y);
std::optional<Val> slicePad(Val y);

/// A slice that lies within one operand of a `concat` reads that operand.
class SliceConcat {
public:
  std::optional<Val> operator()(Val y);

private:
  /// Where each operand ends. Kept, since one `concat` of many operands often has as many slices.
  llvm::DenseMap<const Node *, std::vector<int64_t>> ends;
};

// Arithmetic.

std::optional<Val> dropIdentityArithmetic(Val y);
std::optional<Val> skipWidening(Val y);
std::optional<Val> squareByProduct(Val y);
std::optional<Val> expandAfterwards(Val y);
std::optional<Val> multiplyOneRow(Val y);

// Branches and loops.

std::optional<Vals> foldControlFlow(Builder &builder, Node &node);
/// Makes users read a value that both branches yield, or that a loop carries unchanged, directly. Gives whether any
/// did.
bool forwardUnchangedValues(Node &node);

} // namespace gradus::simplification
