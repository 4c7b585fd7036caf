#include "ir/ops/SizeChecks.h"
#include "ir/ops/nn/Layers.h"
#include "ir/ops/nn/Lookups.h"

namespace gradus {

static void requireFactors(Val a, Val b) {
  requireSameType(a, b);
  typeIn(Domain::Numeric, a.dtype(), a.builder());
}

/// `rows`, with the axes that `x` has before its last.
static Val unflattenLike(Val rows, Val x) { return splitAxis(rows, 0, sizesOf(x, range(x.rank() - 1))); }

Val matrixProduct(Val a, Val b) {
  requireFactors(a, b);
  requireEqualAxes(a, -1, b, -2);
  if (a.rank() > 2 && b.rank() == 2)
    return unflattenLike(matrixProduct(mergeAxes(a, 0, a.rank() - 1), b), a);
  for (int64_t axis = -3; axis >= -std::min(a.rank(), b.rank()); --axis)
    if (a.size(axis) != 1 && b.size(axis) != 1)
      requireEqualAxes(a, axis, b, axis);
  int64_t rank = std::max(a.rank(), b.rank());
  Val left = unsqueeze(withRank(a, rank), rank);
  Val right = unsqueeze(withRank(b, rank), rank - 2);
  return squeeze(contract(left, right, {rank - 1}), {rank - 1});
}

void requireAffine(Val x, Val weight, OptionalVal bias) {
  requireFactors(x, weight);
  requireRank(x, 1, MaxRank);
  requireRank(weight, 2);
  if (mismatched(x.size(-1), weight.size(1)))
    fail(x, "{0} has {1} features, but {2} expects {3}", x, x.size(-1), weight, weight.size(1));
  if (!bias)
    return;
  requireSameType(x, *bias);
  if (bias->numel() != 1)
    requireEqualAxes(*bias, -1, weight, 0);
}

Val affine(Val x, Val weight, OptionalVal bias) {
  requireAffine(x, weight, bias);
  Val rows = unsqueeze(mergeAxes(x, 0, x.rank() - 1), 1);
  Val y = squeeze(contract(rows, unsqueeze(weight, 0), {2}), {2});
  return unflattenLike(bias ? y + broadcastTo(widen(*bias), y.sizes()) : y, x);
}

/// As `matrixProduct`, but either operand may be a vector.
static Val matmul(Val a, Val b) {
  requireRank(a, 1, MaxRank);
  requireRank(b, 1, MaxRank);
  requireFactors(a, b);
  requireEqualAxes(a, -1, b, b.rank() == 1 ? 0 : -2);
  Val left = a.rank() == 1 ? unsqueeze(a, 0) : a;
  Val y = matrixProduct(left, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1)
    y = squeeze(y, {-2});
  return b.rank() == 1 ? squeeze(y, {-1}) : y;
}

static Val productOfRanks(Val a, int64_t rankOfA, Val b, int64_t rankOfB) {
  requireRank(a, rankOfA);
  requireRank(b, rankOfB);
  if (rankOfA == 3)
    requireEqualAxes(a, 0, b, 0);
  return matmul(a, b);
}

template <int64_t RankOfA, int64_t RankOfB> static Val multiply(Val a, Val b) {
  return convert(productOfRanks(a, RankOfA, b, RankOfB), a.dtype());
}

/// `beta * self + alpha * y`, rounded once. With `beta` 0 even a NaN in `self` is ignored.
static Val addScaled(Val self, Val y, Scalar beta, Scalar alpha) {
  Val addend = broadcastTo(convert(self, y.dtype()), y.sizes());
  if (alpha.toDouble() != 1)
    y = y * alpha.to(y.dtype());
  if (beta.toDouble() == 0)
    return y;
  return y + (beta.toDouble() == 1 ? addend : addend * beta.to(y.dtype()));
}

template <int64_t RankOfA, int64_t RankOfB> static Val multiplyAdd(Val self, Val a, Val b, Scalar beta, Scalar alpha) {
  requireSameType(self, a);
  return convert(addScaled(self, productOfRanks(a, RankOfA, b, RankOfB), beta, alpha), a.dtype());
}

static Val linear(Val x, Val weight, OptionalVal bias) {
  if (weight.rank() == 2 && (!bias || bias->rank() <= 1)) {
    requireAffine(x, weight, bias);
    Val y = affineOfRows(mergeAxes(x, 0, x.rank() - 1), weight, bias);
    return unflattenLike(convert(y, x.dtype()), x);
  }
  Val y = weight.rank() == 1 ? matmul(x, weight) : affine(x, weight, {});
  return convert(bias ? addScaled(*bias, y, 1, 1) : y, x.dtype());
}

static Val outer(Val a, Val b) {
  requireRank(a, 1);
  requireRank(b, 1);
  return unsqueeze(a, 1) * b;
}

static Val bilinear(Val a, Val b, Val weight, OptionalVal bias) {
  requireRank(a, 1, MaxRank);
  requireRank(b, a.rank());
  requireRank(weight, 3);
  requireSameType(a, b);
  for (int64_t axis : range(a.rank() - 1))
    requireEqualAxes(a, axis, b, axis);
  requireEqualAxes(a, -1, weight, 1);
  requireEqualAxes(b, -1, weight, 2);
  Val partial = splitAxis(affine(b, mergeAxes(weight, 0, 2), {}), -1, sizesOf(weight, {0, 1}));
  Val y = squeeze(sum(partial * unsqueeze(widen(a), a.rank() - 1), {a.rank()}), {a.rank()});
  if (bias) {
    requireSizes(*bias, {weight.size(0)});
    y = addScaled(*bias, y, 1, 1);
  }
  return convert(y, a.dtype());
}

static Val tensordot(Val a, Val b, Ints axesOfA, Ints axesOfB) {
  if (axesOfA.size() != axesOfB.size())
    fail(a, "the axes {0} and {1} differ in number", toString(axesOfA), toString(axesOfB));
  requireFactors(a, b);
  auto freeAxes = [](Val x, Ints &summed) {
    Ints free = range(x.rank());
    for (int64_t &axis : summed) {
      axis = x.axis(axis);
      llvm::erase(free, axis);
    }
    if (free.size() + summed.size() != x.rank())
      fail(x, "an axis of {0} is repeated in {1}", x, toString(summed));
    return free;
  };
  Ints orderOfA = freeAxes(a, axesOfA), orderOfB = freeAxes(b, axesOfB);
  int64_t freeInA = orderOfA.size(), freeInB = orderOfB.size();
  for (auto [axisOfA, axisOfB] : llvm::zip(axesOfA, axesOfB))
    if (a.size(axisOfA) != 1 && b.size(axisOfB) != 1)
      requireEqualAxes(a, axisOfA, b, axisOfB);
  orderOfA.append(axesOfA);
  orderOfB.append(axesOfB);
  Dims sizes = sizesOf(a, orderOfA);
  sizes.insert(sizes.begin() + freeInA, freeInB, 1);
  Val left = reshape(permute(a, orderOfA), sizes);
  Val right = withRank(permute(b, orderOfB), left.rank());
  Ints summed = axesBetween(freeInA + freeInB, left.rank());
  return convert(squeeze(contract(left, right, summed), summed), a.dtype());
}

void defineProducts(OpSet &ops) {
  auto lowered = [&](StringRef schema, StringRef doc) -> OpSet::Entry & {
    return ops.composite(schema).doc(doc).autocast(Autocast::Lower).out();
  };
  lowered("aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
          "`input` times the transpose of `weight`, plus `bias`.")
      .body(linear);
  lowered("aten::matmul(Tensor self, Tensor other) -> Tensor",
          "The product of vectors or matrices; leading axes broadcast.")
      .body([](Val a, Val b) { return convert(matmul(a, b), a.dtype()); });
  lowered("aten::mm(Tensor self, Tensor mat2) -> Tensor", "The product of two matrices.").body(multiply<2, 2>);
  lowered("aten::bmm(Tensor self, Tensor mat2) -> Tensor", "The products of two batches of matrices.")
      .body(multiply<3, 3>);
  lowered("aten::mv(Tensor self, Tensor vec) -> Tensor", "A matrix times a vector.").body(multiply<2, 1>);
  lowered("aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          "`beta * self + alpha * mm(mat1, mat2)`.")
      .inPlace()
      .body(multiplyAdd<2, 2>);
  lowered("aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          "`beta * self + alpha * bmm(batch1, batch2)`.")
      .inPlace()
      .body(multiplyAdd<3, 3>);
  lowered("aten::addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          "`beta * self + alpha * mv(mat, vec)`.")
      .inPlace()
      .body(multiplyAdd<2, 1>);
  lowered("aten::addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          "`beta * self` plus `alpha` times the sum of the products of two batches of matrices.")
      .inPlace()
      .body([](Val self, Val a, Val b, Scalar beta, Scalar alpha) {
        requireSameType(self, a);
        Val total = squeeze(sum(productOfRanks(a, 3, b, 3), {0}), {0});
        return convert(addScaled(self, total, beta, alpha), a.dtype());
      });
  lowered("aten::addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          "`beta * self + alpha * outer(vec1, vec2)`.")
      .inPlace()
      .body([](Val self, Val a, Val b, Scalar beta, Scalar alpha) { return addScaled(self, outer(a, b), beta, alpha); })
      .around(pointwise());
  lowered("aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor", "Dot products along `dim`.")
      .body([](Val x, Val y, int64_t dim) {
        requireSameType(x, y);
        Val wide = widen(x), terms = wide * widen(y);
        return convert(squeeze(sum(terms, {dim}), {dim}), x.dtype());
      });

  auto widest = [&](StringRef schema, StringRef doc) -> OpSet::Entry & {
    return ops.composite(schema).doc(doc).autocast(Autocast::Widest).out();
  };
  widest("aten::dot(Tensor self, Tensor tensor) -> Tensor", "The dot product of two vectors.")
      .overload("aten::vdot(Tensor self, Tensor other) -> Tensor")
      .body(multiply<1, 1>);
  widest("aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
         "Sums products over pairs of axes.")
      .body(tensordot);
  widest("aten::inner(Tensor self, Tensor other) -> Tensor", "Sums products over the last axis of each operand.")
      .body([](Val a, Val b) {
        if (a.rank() == 0 || b.rank() == 0)
          return a * b;
        requireEqualAxes(a, -1, b, -1);
        return tensordot(a, b, {-1}, {-1});
      });
  ops.composite("aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor")
      .doc("The bilinear form of `input1` and `input2` under each matrix of `weight`, plus `bias`.")
      .autocast(Autocast::Widest)
      .body(bilinear);
  ops.composite("aten::outer(Tensor self, Tensor vec2) -> Tensor")
      .overload("aten::ger(Tensor self, Tensor vec2) -> Tensor")
      .doc("The outer product of two vectors.")
      .out()
      .body(outer);
}

} // namespace gradus
