#pragma once

#include "ir/ops/tensor/Formulas.h"

// What the families of this folder share.

namespace gradus {

using formulas::alongAxis;
using formulas::sizesWith;
using OptionalVal = std::optional<Val>;

void defineActivations(OpSet &ops);
void defineAttention(OpSet &ops);
void defineClassLosses(OpSet &ops);
void defineConvolutionFunctions(OpSet &ops);
void defineConvolutions(OpSet &ops);
void defineCtcLoss(OpSet &ops);
void defineDistances(OpSet &ops);
void defineEinsum(OpSet &ops);
void defineEmbeddings(OpSet &ops);
void defineGridSampling(OpSet &ops);
void defineLosses(OpSet &ops);
void defineNorms(OpSet &ops);
void definePackedSequences(OpSet &ops);
void definePadding(OpSet &ops);
void definePatches(OpSet &ops);
void definePooling(OpSet &ops);
void defineProducts(OpSet &ops);
void defineRecurrentLayers(OpSet &ops);
void defineResample(OpSet &ops);
void defineSoftmax(OpSet &ops);
void defineUpsampling(OpSet &ops);

// Checks. Each fails with a message that names the tensors.

void requireFloating(Val x);
void requireSameType(Val a, Val b);
void requireRank(Val x, int64_t lowest, int64_t highest);
inline void requireRank(Val x, int64_t rank) { requireRank(x, rank, rank); }
void requireSizes(Val x, const Dims &sizes);
void requireEqualAxes(Val a, int64_t axisOfA, Val b, int64_t axisOfB);
/// For formulas that have nodes for each of `steps`.
void requireUnrollable(Val x, int64_t steps);
/// The size of `axis` divided by `parts`, which must divide it.
int64_t divideAxis(Val x, int64_t axis, int64_t parts);
/// `x` as `Long`, if it is `Int` or `Long`.
Val asIndices(Val x);

// Shapes.

/// `first`, `first + 1`, ..., up to but without `end`.
Ints axesBetween(int64_t first, int64_t end);
Dims sizesOf(Val x, ArrayRef<int64_t> axes);
/// Adds leading axes of size 1.
Val withRank(Val x, int64_t rank);
/// Makes one axis of those from `first` up to but without `end`.
Val mergeAxes(Val x, int64_t first, int64_t end);
/// Replaces an axis by several, whose sizes multiply to its size.
Val splitAxis(Val x, int64_t axis, const Dims &parts);
/// Repeats each element along `axis` in place.
Val repeatEach(Val x, int64_t axis, int64_t times);
/// The sizes of the last `count` axes, which the data must not decide.
Ints lastExtents(Val x, int64_t count);
/// Element `index` along `axis`, without that axis.
Val elementAt(Val x, int64_t axis, int64_t index);

// Formulas.

/// Over `axes`, which stay with size 1.
Val meanOver(Val x, ArrayRef<int64_t> axes);
/// Clamps. No gradient passes at the bounds themselves.
Val clampOpen(Val x, Operand lowest, Operand highest);
/// `log(1 + exp(x))`, without overflow.
Val softplus(Val x);
/// The matrix product over the last two axes, with the others broadcast, in `computeType`.
Val matrixProduct(Val a, Val b);
/// `x` times the transpose of `weight`, plus `bias`, in `computeType`.
Val affine(Val x, Val weight, OptionalVal bias);
void requireAffine(Val x, Val weight, OptionalVal bias);

/// The `reduction` argument of a loss.
enum class Reduction : uint8_t { None, Mean, Sum };
Reduction reductionOf(const Builder &builder, int64_t code);
Val reduceLoss(Val losses, int64_t reduction);

/// The parts of a softmax: the probabilities are `exponentials / total`.
struct SoftmaxTerms {
  Val greatest;
  Val exponentials; ///< Of `x - greatest`.
  Val total;

  /// A total is 0 if no element counts, and else has a term of 1.
  Val inverseTotal() const { return 1 / max(total, 1); }
};
SoftmaxTerms softmaxTerms(Val x, int64_t axis);

} // namespace gradus
