#include "test/random/Recipes.h"

#include "ir/Tensor.h"

#include <cmath>

namespace gradus::test {
namespace {

/// The latest tensor if it is such an image, else a new one for which `width` channels fill the budget.
Var image(Writer &w, int64_t channels, int64_t width) {
  if (!w.visible.empty() && w.oneIn(2))
    if (Var x = w.visible.back(); x.rank() == 4 && isFloating(x.dtype) && x.sizes[1] >= channels)
      return x;
  int64_t count = w.oneOf({1, 2, 2, 3, 4, 8}), pixels = std::max<int64_t>(w.maxElements / count / width, 4);
  int64_t side = w.between(std::sqrt(pixels) / 2, std::sqrt(pixels));
  Ints sides = w.oneIn(3) ? w.shape(2, pixels) : Ints{side, side};
  return w.input(w.oneIn(2) ? "w" : "x", w.usualType, {count, channels, sides[0], sides[1]});
}

Var convolve(Writer &w, const Var &x, int64_t width, int64_t side, int64_t stride, int64_t groups = 1) {
  // The reference makes a copy of every window.
  Writer::require(product(x.sizes) * side * side <= 30 * w.maxElements && groups > 0);
  Var weight = w.weight(x.dtype, {width, x.sizes[1] / groups, side, side});
  return w.call("conv2d", {x, weight, w.perhapsWeight(x.dtype, {width}), Ints(2, stride),
                           Ints(2, w.oneIn(6) ? w.below(3) : side / 2), Ints{1, 1}, groups});
}

/// What may follow a convolution, and so join its kernel.
Var finish(Writer &w, Var y) {
  if (w.oneIn(2))
    y = channelNorm(w, y, "batch_norm");
  if (!w.oneIn(4))
    y = w.call(w.oneOf({"relu", "relu", "relu6", "silu"}), {y});
  if (!w.oneIn(3))
    return y;
  Ints kernel(2, w.between(2, 3)), stride(2, w.oneOf({1, 2, 2})), padding(2, kernel[0] == 3 && !w.oneIn(3));
  return w.oneIn(3) ? w.call("avg_pool2d", {y, kernel, stride, padding, false, w.oneIn(2), None})
                    : w.call("max_pool2d", {y, kernel, stride, padding, Ints{1, 1}, w.oneIn(4)});
}

/// Few channels into many.
Var stem(Writer &w) {
  int64_t width = w.oneOf({6, 8, 16, 20, 32, 64});
  Var x = image(w, w.oneOf({1, 1, 2, 3, 3, 4}), width);
  return finish(w, convolve(w, x, width, w.oneOf({3, 3, 5, 7}), w.oneOf({1, 1, 2})));
}

Var residualBlock(Writer &w) {
  int64_t channels = w.oneOf({16, 16, 17, 24, 32, 32, 48, 64}),
          width = w.oneOf<int64_t>({channels, channels, 16, 19, 32});
  Var x = image(w, channels, std::max(channels, width)), y = finish(w, convolve(w, x, width, 3, 1));
  if (w.oneIn(2))
    y = convolve(w, y, x.sizes[1], w.oneOf({1, 3}), 1);
  return y.sizes == x.sizes ? w.call("add", {x, y, 1}) : y;
}

Var separableBlock(Writer &w) {
  int64_t channels = w.oneOf({4, 8, 16, 19, 24, 32, 40, 96});
  Var x = image(w, channels, channels);
  Var y = finish(
      w, convolve(w, x, x.sizes[1] * w.oneOf({1, 1, 1, 2}), w.oneOf({3, 3, 3, 5, 7}), w.oneOf({1, 1, 2}), x.sizes[1]));
  return w.oneIn(2) ? convolve(w, y, w.oneOf({8, 16, 24}), 1, 1) : y;
}

/// The heads are views of one projection. From 128 positions on, causal attention goes block by block.
Var selfAttention(Writer &w) {
  int64_t longest = std::min<int64_t>(2 * std::sqrt(w.maxElements), 330), length = w.between(longest / 3 + 1, longest);
  length = w.oneIn(2) ? llvm::alignTo(length, 16) : length;
  int64_t batch = w.between(1, 2), heads = w.between(1, 3), width = w.oneOf({4, 8, 16, 20, 32, 64});
  Writer::require(batch * heads * length * length <= 6 * w.maxElements);
  Var x = w.input("x", w.usualType, {batch, length, w.oneOf({8, 13, 32})});
  Var all = w.call("linear", {x, w.weight(x.dtype, {3 * heads * width, x.sizes[2]}), None});
  all = w.call("permute", {w.call("view", {all, Ints{batch, length, 3, heads, width}}), Ints{2, 0, 3, 1, 4}});
  bool isCausal = !w.oneIn(3);
  Var y = w.call("scaled_dot_product_attention",
                 {w.call("select", {all, 0, 0}), w.call("select", {all, 0, 1}), w.call("select", {all, 0, 2}),
                  !isCausal && w.oneIn(2) ? Operand(w.mask({batch, 1, length, length})) : None, w.oneIn(8) ? 0.25 : 0.0,
                  isCausal});
  return w.call("reshape", {w.call("transpose", {y, 1, 2}), Ints{batch, length, heads * width}});
}

/// Enough terms for several blocks, or enough rows for a gradient that is summed in parts.
Var perceptron(Writer &w) {
  bool isDeep = w.oneIn(2);
  int64_t few = std::min<int64_t>(w.between(24, 70), std::sqrt(w.maxElements)), many = w.extent(w.maxElements / few);
  Var x = w.input("x", w.usualType, isDeep ? Ints{few, many} : Ints{many, few});
  for (int64_t layers = w.between(1, 2); layers > 0; --layers) {
    int64_t width = w.oneOf({10, 16, 32, 33, 64, 70, 128});
    x = w.call("linear", {x, w.weight(x.dtype, {width, x.sizes[1]}), w.perhapsWeight(x.dtype, {width})});
    x = w.oneIn(4) ? w.call("layer_norm", {x, Ints{width}, None, None, 0.01, false})
                   : w.call(w.oneOf({"relu", "gelu"}), {x});
  }
  return x;
}

/// Tables with more rows than a batch reads, whose updates are sparse.
Var lookUps(Writer &w) {
  int64_t width = w.oneOf({1, 4, 16, 17, 32}), height = w.extent(w.maxElements / width + 8),
          rows = w.extent(height / 3 + 1);
  Var table = w.weight(w.usualType, {height, width});
  Vars parts;
  for (int64_t count = w.between(1, 3); count > 0; --count) {
    table = w.oneIn(2) ? table : w.weight(w.usualType, {height, width});
    parts.push_back(w.call(
        "embedding", {table, w.indices({rows}, w.oneIn(3) ? std::min<int64_t>(height, 3) : height), -1, false, true}));
  }
  return w.call("cat", {parts, 1});
}

/// Rows of a table that is small enough for the next layer to multiply it instead.
Var tokens(Writer &w, const Ints &sizes) {
  int64_t height = w.between(1, std::max<int64_t>(product(sizes) / 2, 1));
  Var table = w.weight(w.usualType, {height, w.oneOf({32, 37, 64})});
  return w.call("embedding", {table, w.indices(sizes, height), w.oneIn(3) ? 0 : -1, w.oneIn(5), false});
}

Var layerOnTokens(Writer &w) {
  Var x = tokens(w, {w.between(2, 9), w.between(2, 30)});
  int64_t width = w.between(1, 40);
  return w.call("linear", {w.oneIn(2) ? x : w.call("transpose", {x, 0, 1}), w.weight(x.dtype, {width, x.sizes[2]}),
                           w.perhapsWeight(x.dtype, {width})});
}

Var recurrentLayer(Writer &w) {
  int64_t steps = w.between(1, 3), rows = w.oneOf({1, 3, 8, 17}), depth = w.oneOf({3, 16, 20});
  int64_t width = w.extent(std::min<int64_t>(std::sqrt(w.maxElements) / 2, 64));
  bool isLstm = w.oneIn(2), isBatchFirst = w.oneIn(2);
  int64_t gates = (isLstm ? 4 : 3) * width;
  Ints sequences = isBatchFirst ? Ints{rows, steps} : Ints{steps, rows};
  Var x = w.oneIn(2) ? tokens(w, sequences) : w.input("x", w.usualType, {sequences[0], sequences[1], depth});
  depth = x.sizes[2];
  Vars weights{w.weight(x.dtype, {gates, depth}), w.weight(x.dtype, {gates, width}), w.weight(x.dtype, {gates}),
               w.weight(x.dtype, {gates})};
  Var hidden = w.input("x", x.dtype, {1, rows, width});
  Operand start = isLstm ? Operand(Vars{hidden, w.input("x", x.dtype, hidden.sizes)}) : Operand(hidden);
  return w.callForAll(isLstm ? "lstm" : "gru", {x, start, weights, true, 1, 0.0, true, false, isBatchFirst},
                      2 + isLstm)[0];
}

/// A long reduction down the columns of a few tall matrices, as the statistics of an image's channels are.
Var columnSums(Writer &w) {
  int64_t count = w.between(1, 3), width = w.oneOf({40, 72, 100, 130, 200});
  Var x = w.input("x", w.usualType, {count, w.maxElements / count / width + w.below(9) + 1, width});
  return w.call(w.oneOf({"sum", "mean", "amax", "logsumexp"}), {w.oneIn(2) ? x : w.call("tanh", {x}), Ints{1}, false});
}

constexpr Recipe Recipes[] = {
    {"stem", 3, stem},
    {"residual block", 5, residualBlock},
    {"separable block", 3, separableBlock},
    {"self-attention", 3, selfAttention},
    {"perceptron", 3, perceptron},
    {"column sums", 2, columnSums},
    {"look-ups", 2, lookUps},
    {"layer on tokens", 1, layerOnTokens},
    {"recurrent layer", 1, recurrentLayer},
};

} // namespace

ArrayRef<Recipe> networkRecipes() { return Recipes; }

} // namespace gradus::test
