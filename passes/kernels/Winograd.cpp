#include "passes/kernels/Winograd.h"

#include "ir/ops/nn/FunctionKinds.h"
#include "ir/ops/nn/Layers.h"
#include "passes/Rewrite.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

// A tile of `m` results of `r` taps is found from `n = m + r - 1` products, by evaluating polynomials at `n - 1` points
// and at infinity (Toom-Cook). In the terms of Lavin and Gray, the results are A'[(G w) * (B' x)].

namespace gradus {
namespace {

using Matrix = std::vector<std::vector<double>>;

Matrix transposed(const Matrix &matrix) {
  Matrix result(matrix[0].size());
  for (const std::vector<double> &row : matrix)
    for (auto [column, entry] : llvm::zip(result, row))
      column.push_back(entry);
  return result;
}

class Interpolation {
public:
  /// Of the usual choices, these points round the least, and their powers are exact.
  explicit Interpolation(int64_t count)
      : points(count == 4 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 0.625, -0.625, 1.5, -1.5}) {}

  /// A: evaluates a polynomial of `terms` coefficients.
  Matrix powers(int64_t terms) const {
    Matrix matrix(points.size() + 1, std::vector<double>(terms));
    for (auto [point, row] : llvm::zip_first(points, matrix))
      for (auto [power, entry] : llvm::enumerate(row))
        entry = std::pow(point, power);
    matrix.back().back() = 1;
    return matrix;
  }

  /// G: `powers`, with the denominators of Lagrange's polynomials.
  Matrix scaledPowers(int64_t terms) const {
    Matrix matrix = powers(terms);
    for (auto [point, row] : llvm::zip_first(points, matrix))
      for (double other : points)
        for (double &entry : row)
          entry /= other == point ? 1 : point - other;
    return matrix;
  }

  /// B': the numerators of Lagrange's polynomials.
  Matrix numerators() const {
    Matrix matrix(points.size() + 1, std::vector<double>(points.size() + 1));
    for (auto [spared, row] : llvm::enumerate(matrix)) {
      row[0] = 1;
      for (auto [number, root] : llvm::enumerate(points))
        for (size_t power = row.size(); number != spared && power--;)
          row[power] = (power ? row[power - 1] : 0) - root * row[power];
    }
    return matrix;
  }

private:
  std::vector<double> points;
};

/// What rounding leaves where the last transform should cancel to 0, as a share of its terms: twice the most seen. Such
/// a result must be 0, or a ReLU would let a gradient through it, and Adam would take a whole step along it.
constexpr double Noise = 5e-7;

Val transform(Val x, const Matrix &matrix, const Ints &axes, double noise = 0) {
  Arg::List entries;
  for (const std::vector<double> &row : matrix)
    llvm::append_range(entries, row);
  return x.builder().call("gradus::transform", {x, axes, entries, noise});
}

/// A correlation of `channels` into `filters` channels in each group, that has `counts` positions.
struct Correlation {
  int64_t batch, groups, channels, filters, taps;
  Ints counts;

  int64_t rank() const { return counts.size(); }
  int64_t tilesInImage(int64_t side) const {
    return product(
        llvm::map_to_vector(counts, [&](int64_t count) -> int64_t { return llvm::divideCeil(count, side); }));
  }
};

/// The number of points along each axis that is expected to be fastest; 0 for the direct sum, which does `speed`
/// vectors of products in a cycle.
int64_t choosePoints(const Correlation &c, double speed, const Target &target) {
  // In cycles: to transform a vector and take it through the cache, and the same for a weight's, which comes from afar.
  constexpr double TransformCost = 6, WeightCost = 12, RequiredShare = 0.8, MinCycles = 20000;
  double across = llvm::divideCeil(c.filters, target.lanes()), along = llvm::divideCeil(c.channels, target.lanes());
  double weights = c.channels * across;

  // With few filters, the direct sum lays its lanes along something else, at some cost.
  double direct = std::min(weights, 1.5 * c.filters * along);
  double least = RequiredShare * c.batch * product(c.counts) * std::pow(c.taps, c.rank()) * direct / speed;
  int64_t best = 0;
  for (int64_t points : {4, 6}) {
    if (points <= c.taps || least * c.groups < MinCycles)
      continue;
    double tiles = 1.0 * c.batch * c.tilesInImage(points - c.taps + 1);
    double cycles = std::pow(points, c.rank()) *
                    (tiles * (0.55 * weights + TransformCost * (across + along)) + WeightCost * weights);
    if (cycles < least) {
      least = cycles;
      best = points;
    }
  }
  return best;
}

/// Transformed images have the axes [image, tile, point, channel], so that any run of tiles can go from one transform
/// through the products to the other while it is in the cache.
class Tiling {
public:
  Tiling(const Correlation &correlation, int64_t points, const Target &target)
      : c(correlation), points(points), side(points - c.taps + 1), interpolation(points) {
    int64_t width = target.tileVectors() * target.lanes();
    panels = c.groups > 1 ? c.groups : c.filters % width ? 1 : c.filters / width;
  }

  /// `weight` is [groups * filters, channels, *taps], and is flipped first if `flips`.
  Val correlate(Val x, Val weight, ArrayRef<int64_t> padding, bool flips) const {
    Ints order = axesBetween(3, 3 + c.rank());
    order.append({0, 2, 1});
    Val filters = permute(splitAxis(widen(weight), 0, {panels, c.groups * c.filters / panels}), order);
    Val evaluated = mergeAxes(transform(filters, tapMatrix(flips), range(c.rank())), 0, c.rank());
    Val sums = contract(unsqueeze(inGroups(overlappingTiles(x, padding)), 5), withRank(evaluated, 6), {4});
    return assemble(mergeAxes(sums, 3, 6));
  }

  /// The gradient of `correlate`'s weight, from that of its result.
  Val weightGradient(Val x, Val g, ArrayRef<int64_t> padding, bool flips) const {
    Val sums = contract(unsqueeze(inGroups(adjacentTiles(g)), 5), unsqueeze(inGroups(overlappingTiles(x, padding)), 4),
                        {0, 1});
    Val taps = transform(splitAxis(mergeAxes(squeeze(sums, {0, 1}), 1, 3), 0, Dims(c.rank(), points)),
                         transposed(tapMatrix(flips)), range(c.rank()), Noise);
    return moveAxis(moveAxis(taps, -1, 0), -1, 0);
  }

private:
  Val inGroups(Val tiles) const { return splitAxis(tiles, 3, {c.groups, tiles.extent(3) / c.groups}); }
  int64_t tilesAlong(int64_t axis) const { return llvm::divideCeil(c.counts[axis], side); }

  Matrix tapMatrix(bool flips) const {
    Matrix matrix = interpolation.scaledPowers(c.taps);
    if (flips)
      for (std::vector<double> &row : matrix)
        std::ranges::reverse(row);
    return matrix;
  }

  Val evaluateTiles(Val x, ArrayRef<int64_t> padding, int64_t length, const Matrix &matrix) const {
    x = widen(x);
    for (int64_t axis : range(c.rank()))
      x = pad(x, 2 + axis, padding[axis], (tilesAlong(axis) - 1) * side + length - padding[axis] - x.extent(2 + axis));
    for (int64_t axis : range(c.rank()))
      x = window(x, 2 + axis, length, side);
    Val evaluated = transform(moveAxis(x, 1, -1), matrix, axesBetween(1 + c.rank(), 1 + 2 * c.rank()));
    return mergeAxes(mergeAxes(evaluated, 1, 1 + c.rank()), 2, 2 + c.rank());
  }

  Val overlappingTiles(Val x, ArrayRef<int64_t> padding) const {
    return evaluateTiles(x, padding, points, interpolation.numerators());
  }
  Val adjacentTiles(Val g) const { return evaluateTiles(g, Ints(c.rank(), 0), side, interpolation.powers(side)); }

  /// The inverse of `adjacentTiles`, but for the matrix.
  Val assemble(Val sums) const {
    Dims sizes = {c.batch}, image = sizes;
    Ints order = {0}, axes;
    for (int64_t axis : range(c.rank())) {
      sizes.push_back(tilesAlong(axis));
      image.push_back(tilesAlong(axis) * side);
      order.append({1 + axis, 1 + c.rank() + axis});
      axes.push_back(order.size() - 1);
    }
    sizes.append(c.rank(), points);
    order.push_back(sizes.size());
    sizes.push_back(c.groups * c.filters);
    image.push_back(sizes.back());
    Val y = transform(permute(reshape(sums, sizes), order), transposed(interpolation.powers(side)), axes, Noise);
    y = moveAxis(reshape(y, image), -1, 1);
    for (auto [axis, count] : llvm::enumerate(c.counts))
      y = slice(y, 2 + axis, 0, count);
    return y;
  }

  Correlation c;
  int64_t points, side;
  Interpolation interpolation;
  /// Each group is one, if there are several.
  int64_t panels;
};

/// Swaps a weight's filters and channels within each group.
Val transposeGroups(Val weight, int64_t groups) {
  return mergeAxes(transpose(splitAxis(weight, 0, {groups, weight.extent(0) / groups}), 1, 2), 0, 2);
}

std::optional<Val> rewriteConvolution(Val result, const Target &target) {
  const Node &node = *result.value()->node();
  if (!isConvolution(node))
    return std::nullopt;
  bool isForward = isForwardConvolution(node), isOfWeight = isWeightGradient(node);
  Val first = result.input(0), second = result.input(1);
  auto isOne = [](int64_t value) { return value == 1; };
  if (!first.type().isStatic() || !second.type().isStatic() || result.dtype() != DType::Float || result.rank() > 4 ||
      !llvm::all_of(node.intsAttribute("stride"), isOne) || !llvm::all_of(node.intsAttribute("dilation"), isOne))
    return std::nullopt;
  int64_t rank = result.rank() - 2;
  Ints kernel = lastExtents(isOfWeight ? result : second, rank), padding = node.intsAttribute("padding");
  padding.resize(rank, padding[0]);
  if (kernel[0] < 3 || !llvm::all_equal(kernel))
    return std::nullopt;

  // Both gradients are taken as correlations over the result's gradient, so that they share its transform.
  Val source = isOfWeight ? second : first, image = isOfWeight ? first : result;
  int64_t groups = node.intAttribute("groups");
  Correlation correlation{source.extent(0),         groups,    source.extent(1) / groups,
                          image.extent(1) / groups, kernel[0], lastExtents(image, rank)};
  // The weight's direct gradient cannot pair its terms, and the transform that it then takes serves the input's too.
  bool pairsTerms = first.dtype() == DType::BFloat16 && target.hasBFloat16Dot && !isOfWeight;
  int64_t points = choosePoints(correlation, !pairsTerms ? 2 : target.hasMatrixUnit ? 16 : isForward ? 4 : 2, target);
  if (!points)
    return std::nullopt;
  Tiling tiling(correlation, points, target);
  if (isForward)
    return tiling.correlate(source, second, padding, false);
  for (int64_t &before : padding)
    before = kernel[0] - 1 - before;
  return isOfWeight ? transposeGroups(tiling.weightGradient(source, image, padding, true), groups)
                    : tiling.correlate(source, transposeGroups(second, groups), padding, true);
}

} // namespace

Error useWinograd(Graph &graph, const Target &target) {
  return rewrite(graph, {[&](Val result) { return rewriteConvolution(result, target); }});
}

} // namespace gradus
