#include "ir/ops/nn/Cubic.h"
#include "ir/ops/nn/Layers.h"

namespace gradus {
namespace {

// PyTorch's codes.
enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
enum class Outside : uint8_t { Zeros, Border, Reflection };

/// An element that each point reads, along one axis or along several.
struct Neighbour {
  Val index;
  Val weight;
  Val isInside;
};

struct SampledAxis {
  int64_t size;
  Outside outside;
  bool alignCorners;

  /// From [-1, 1] to indices.
  Val position(Val coordinate) const {
    return alignCorners ? (coordinate + 1) * 0.5 * (size - 1) : ((coordinate + 1) * size - 1) * 0.5;
  }

  Val bringInside(Val at) const {
    if (outside == Outside::Zeros)
      return at;
    double edge = alignCorners ? 0 : -0.5, span = alignCorners ? size - 1 : size;
    if (outside == Outside::Reflection && span > 0) {
      Val offset = at - edge, distance = where(offset < 0, -offset, offset);
      Val turns = floor(detach(distance) / span), rest = distance - turns * span, mirrored = span - rest;
      at = where(turns % 2 == 0, rest, mirrored) + edge;
    }
    return clampOpen(at, 0, size - 1);
  }

  Neighbour neighbour(Val whole, Val weight) const {
    Val isAboveStart = whole >= 0, isInside = isAboveStart & (whole < size);
    return {convert(where(isInside, whole, 0), DType::Long), weight, isInside};
  }

  std::vector<Neighbour> neighbours(Val coordinate, Interpolation interpolation) const {
    Val at = position(coordinate);
    if (interpolation != Interpolation::Cubic)
      at = bringInside(at);
    if (interpolation == Interpolation::Nearest)
      return {neighbour(round(detach(at)), at.builder().number(1))};
    Val left = floor(detach(at)), fraction = at - left;
    if (interpolation == Interpolation::Linear)
      return {neighbour(left, 1 - fraction), neighbour(left + 1, fraction)};
    std::vector<Neighbour> all;
    for (int tap : {-1, 0, 1, 2}) {
      Val whole = bringInside(left + tap);
      all.push_back(neighbour(whole, cubicWeight(fraction, tap)));
    }
    return all;
  }
};

Val sampleGrid(Val x, Val grid, int64_t interpolation, int64_t outside, bool alignCorners) {
  requireRank(x, 4, 5);
  requireRank(grid, x.rank());
  requireFloating(x);
  requireSameType(x, grid);
  requireEqualAxes(x, 0, grid, 0);
  int64_t spatial = x.rank() - 2;
  if (grid.size(-1) != spatial)
    fail(grid, "{0} has {1} coordinates for each point, but {2} has {3} spatial axes", grid, grid.size(-1), x, spatial);
  if (interpolation < 0 || interpolation > (spatial == 2 ? 2 : 1) || outside < 0 || outside > 2)
    fail(x, "the interpolation is {0} and the padding {1}, but each must be from 0 to 2, and 2 (bicubic) needs images",
         interpolation, outside);
  Val pixels = mergeAxes(widen(x), 2, x.rank());
  if (pixels.size(2) == 0)
    fail(x, "{0} has the sizes {1}, which leave nothing to sample", x, toString(x.sizes()));

  Val points = unsqueeze(mergeAxes(widen(grid), 1, spatial + 1), 1);
  Builder &builder = x.builder();
  std::vector<Neighbour> corners = {{builder.number(0), builder.number(1), builder.number(true)}};
  for (int64_t axis : range(spatial)) {
    SampledAxis sampled{x.extent(2 + axis), static_cast<Outside>(outside), alignCorners};
    std::vector<Neighbour> extended;
    for (const Neighbour &next :
         sampled.neighbours(elementAt(points, 3, spatial - 1 - axis), static_cast<Interpolation>(interpolation)))
      for (const Neighbour &corner : corners)
        extended.push_back(
            {corner.index * sampled.size + next.index, corner.weight * next.weight, corner.isInside & next.isInside});
    corners = std::move(extended);
  }

  // One gather for all corners, so that the gradient is one scatter.
  Vals indices;
  for (const Neighbour &corner : corners)
    indices.push_back(corner.index);
  Val values = splitAxis(gather(pixels, concat(indices, 2), 2), 2, {corners.size(), points.size(2)});
  Val total;
  for (auto [index, corner] : llvm::enumerate(corners)) {
    Val term = where(corner.isInside, elementAt(values, 2, index) * corner.weight, 0);
    total = total ? total + term : term;
  }
  return convert(splitAxis(total, 2, sizesOf(grid, axesBetween(1, spatial + 1))), x.dtype());
}

Val affineGrid(Val theta, Dims size, bool alignCorners) {
  requireFloating(theta);
  if (size.size() != 4 && size.size() != 5)
    fail(theta, "the size is {0}, but must have 4 or 5 entries", toString(size));
  int64_t spatial = size.size() - 2, rank = spatial + 2;
  requireSizes(theta, {size[0], spatial, spatial + 1});
  Dims columnSizes(rank, 1);
  columnSizes.front() = size[0];
  columnSizes.back() = spatial;
  Val wide = widen(theta), grid = reshape(elementAt(wide, 2, spatial), columnSizes);
  for (int64_t axis : range(spatial)) {
    int64_t count = size[2 + axis].constant();
    Val steps = convert(iota(theta.builder(), count) * 2 - (count - 1), wide.dtype());
    Val coordinates = alongAxis(steps / std::max<int64_t>(alignCorners ? count - 1 : count, 1), 1 + axis, rank);
    grid = grid + coordinates * reshape(elementAt(wide, 2, spatial - 1 - axis), columnSizes);
  }
  return convert(grid, theta.dtype());
}

} // namespace

void defineGridSampling(OpSet &ops) {
  StringRef arguments =
      "(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor";
  ops.composite("aten::grid_sampler" + arguments.str())
      .overload("aten::grid_sampler_2d" + arguments.str())
      .overload("aten::grid_sampler_3d" + arguments.str())
      .doc("Interpolates `input` at the points of `grid`, whose coordinates run from -1 to 1.")
      .autocast(Autocast::Widest)
      .body(sampleGrid);
  ops.composite("aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor")
      .doc("The grid for `grid_sampler` that applies the affine maps `theta`.")
      .body(affineGrid);
}

} // namespace gradus
