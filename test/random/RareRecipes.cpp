#include "test/random/Recipes.h"

#include "ir/Diagnostic.h"
#include "ir/Tensor.h"

#include <cmath>

namespace gradus::test {
namespace {

/// Within 0.9 of zero.
Var small(Writer &w, const Var &x) { return w.call("mul", {w.call("tanh", {x}), 0.9}); }

Var function(Writer &w) {
  Var x = w.floating();
  switch (w.below(4)) {
  case 0:
    return w.call(
        w.oneOf({"acos", "asin", "atanh", "erfinv", "sinh", "cosh", "tan", "exp2", "erfc", "asinh", "square"}),
        {small(w, x)});
  case 1:
    return w.call(w.oneOf({"acosh", "lgamma", "digamma", "log2", "log10"}), {w.positive(w.positive(w.positive(x)))});
  default:
    return w.call(w.oneOf({"elu", "selu", "celu", "mish", "softplus", "hardtanh", "hardsigmoid", "log_sigmoid", "relu6",
                           "softshrink", "hardshrink", "frac"}),
                  {x});
  }
}

Var combination(Writer &w) {
  Var x = w.floating(), y = w.broadcastable(x.dtype, x.sizes);
  switch (w.below(5)) {
  case 0:
    return w.call(w.oneOf({"lerp", "addcmul", "addcdiv", "clamp"}),
                  {x, y, w.positive(w.broadcastable(x.dtype, x.sizes))});
  case 1: return w.call("div", {x, w.positive(y), w.oneOf({"floor", "trunc"})});
  case 2: return w.call(w.oneOf({"xlogy", "hypot"}), {x, w.positive(y)});
  default: return w.call(w.oneOf({"logaddexp", "copysign", "fmax", "fmin", "rsub"}), {x, y});
  }
}

/// Takes NaN or an infinity through one operator.
Var nonFinite(Writer &w) {
  Var x = w.floating(1);
  x = w.call("masked_fill", {x, w.mask(x.sizes), w.oneOf<double>({NAN, INFINITY, -INFINITY})});
  int64_t axis = w.axisOf(x);
  switch (w.below(6)) {
  case 0: x = w.call(w.oneOf({"amax", "amin", "sum", "nansum", "logsumexp"}), {x, Ints{axis}, true}); break;
  case 1:
    x = w.call(w.oneOf({"maximum", "minimum", "fmax", "mul", "lt", "ne"}), {x, w.broadcastable(x.dtype, x.sizes)});
    break;
  case 2: x = w.call(w.oneOf({"argmax", "argmin"}), {x, axis, false}); break;
  case 3: x = w.callForAll(w.oneOf({"sort", "max", "min"}), {x, axis, w.oneIn(2)}, 2)[0]; break;
  default: x = w.call(w.oneOf({"relu", "tanh", "sigmoid", "erf", "atan", "sign", "isnan", "isinf", "round"}), {x});
  }
  return w.call("nan_to_num", {w.call("detach", {x}), 0.25, 2.0, -2.0});
}

Var statistic(Writer &w) {
  Var x = w.floating(1);
  int64_t axis = w.axisOf(x);
  switch (w.below(8)) {
  case 0: Writer::require(x.sizes[axis] > 1); return w.call("std", {x, Ints{axis}, true, w.oneIn(2)});
  case 1: return w.call("linalg_vector_norm", {x, w.oneOf<double>({1, 2, 3, INFINITY}), Ints{axis}, w.oneIn(2), None});
  case 2: return w.callForAll("median", {x, axis, w.oneIn(2)}, 2)[0];
  case 3: return w.callForAll("kthvalue", {x, w.between(1, x.sizes[axis]), axis, w.oneIn(2)}, 2)[0];
  case 4: return w.call("diff", {x, w.between(1, 2), axis, None, None});
  case 5: return w.call("cosine_similarity", {x, w.like(x.dtype, x.sizes), axis, 0.01});
  case 6: return w.call("count_nonzero", {x, Ints{axis}});
  default: return w.call("logcumsumexp", {x, axis});
  }
}

Var resizing(Writer &w) {
  int64_t spatial = w.oneOf({1, 2, 2, 2, 3});
  Var x = w.ofRank(spatial + 2);
  std::vector<double> factors;
  Ints sizes;
  for (int64_t size : ArrayRef(x.sizes).drop_front(2)) {
    factors.push_back(w.oneOf({0.5, 0.7, 1.0, 1.1, 1.3, 1.5, 2.0, 2.0, 2.2}));
    sizes.push_back(w.oneOf<int64_t>({1, size, 2 * size, w.between(1, size + 3)}));
  }
  bool takesFactors = w.oneIn(2);
  Operand size = takesFactors ? Operand(None) : sizes, factor = takesFactors ? factors : Operand(None);
  if (w.oneIn(3))
    return w.call(gradus::format(w.oneOf({"upsample_nearest{0}d", "_upsample_nearest_exact{0}d"}), spatial),
                  {x, size, factor});
  StringRef name =
      spatial == 1 ? "upsample_linear1d"
      : spatial == 3
          ? "upsample_trilinear3d"
          : w.oneOf({"upsample_bilinear2d", "upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"});
  return w.call(name, {x, size, w.oneIn(2), factor});
}

Var windows(Writer &w) {
  int64_t spatial = w.between(1, 3);
  Var x = w.ofRank(spatial + 2);
  Ints kernel = w.draw(spatial, {1, 2, 3}), stride = w.draw(spatial, {1, 2, 3}), padding = w.draw(spatial, {0, 0, 1});
  auto named = [&](StringRef stem) { return gradus::format("{0}{1}d", stem, spatial); };
  switch (w.below(6)) {
  case 0: return w.call(named("avg_pool"), {x, kernel, stride, padding, w.oneIn(2), w.oneIn(2)});
  case 1: return w.call(named("max_pool"), {x, kernel, stride, padding, w.draw(spatial, {1, 1, 2}), w.oneIn(2)});
  case 2: return w.call(named("adaptive_avg_pool"), {x, w.draw(spatial, {1, 2, 3, 5})});
  case 3: return w.callForAll(named("adaptive_max_pool"), {x, w.draw(spatial, {1, 2, 3, 5})}, 2)[0];
  case 4: return w.call("im2col", {x, kernel, w.draw(spatial, {1, 2}), padding, stride});
  default:
    Ints grid = w.draw(spatial, {1, 2, 3});
    grid.insert(grid.begin(), x.sizes[0]);
    grid.push_back(spatial);
    return w.call("grid_sampler", {x, w.input("x", x.dtype, grid), w.below(2), w.below(3), w.oneIn(2)});
  }
}

Var loss(Writer &w) {
  Var x = w.floating(2), target = w.like(x.dtype, x.sizes);
  int64_t reduction = w.below(3), classes = x.sizes[1];
  Writer::require(product(x.sizes) > 0);
  Ints places = x.sizes;
  places.erase(places.begin() + 1);
  auto classWeights = [&] { return w.positive(w.input("x", x.dtype, {classes})); };
  switch (w.below(6)) {
  case 0: return w.call("binary_cross_entropy_with_logits", {x, w.call("sigmoid", {target}), None, None, reduction});
  case 1: return w.call("kl_div", {x, w.call("sigmoid", {target}), reduction, false});
  case 2:
    return w.call("cross_entropy_loss",
                  {x, w.call("softmax", {target, 1, None}), None, reduction, -100, w.oneOf({0.0, 0.2})});
  case 3:
    return w.call("cross_entropy_loss", {x, w.indices(places, classes), w.call("detach", {classWeights()}),
                                         w.oneOf({0, 2}), 0, w.oneOf({0.0, 0.2})});
  default: return w.call(w.oneOf({"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"}), {x, target, reduction});
  }
}

Var placement(Writer &w) {
  Var x = w.any(1);
  int64_t axis = w.axisOf(x), size = x.sizes[axis], count = w.extent(x.sizes[0] + 2);
  Ints rows = x.sizes;
  rows[0] = count;
  switch (w.below(8)) {
  case 0: return w.call("index_put", {x, Vars{w.indices({count}, x.sizes[0])}, w.broadcastable(x.dtype, rows), true});
  case 1: return w.call("index_fill", {x, axis, w.indices({count}, size), 1});
  case 2: return w.call("masked_scatter", {x, w.mask(x.sizes), w.like(x.dtype, x.sizes)});
  case 3: return w.call("take_along_dim", {x, w.indices(x.sizes, size), axis});
  case 4: return w.call("take", {x, w.indices(rows, product(x.sizes))});
  case 5: return w.call("diag_embed", {x, w.between(-1, 1), axis, -1});
  case 6: return w.call("rot90", {x, w.between(-1, 3), Ints{axis, w.axisOf(x)}});
  default:
    return w.call("mul", {x, w.call("one_hot",
                                    {w.indices(Ints(ArrayRef(x.sizes).drop_back()), x.sizes.back()), x.sizes.back()})});
  }
}

constexpr Recipe Recipes[] = {
    {"function", 2, function},   {"combination", 2, combination}, {"non-finite", 2, nonFinite},
    {"statistic", 2, statistic}, {"resizing", 2, resizing},       {"windows", 2, windows},
    {"loss", 1, loss},           {"placement", 2, placement},
};

} // namespace

ArrayRef<Recipe> rareRecipes() { return Recipes; }

} // namespace gradus::test
