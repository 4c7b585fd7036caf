#include "test/random/Recipes.h"

#include "ir/Tensor.h"

namespace gradus::test {
namespace {

/// A size for a new axis beside `others` elements, such that the reference still multiplies `depth` terms quickly.
int64_t newWidth(Writer &w, int64_t others, int64_t depth) {
  int64_t elements = std::min(2 * w.maxElements, 150 * w.maxElements / std::max<int64_t>(depth, 1));
  return w.extent(std::min(elements / std::max<int64_t>(others, 1), 2 * w.maxElements / std::max<int64_t>(depth, 1)));
}

int64_t rowsOf(const Var &x) { return product(ArrayRef(x.sizes).drop_back()); }

Var linear(Writer &w) {
  Var x = w.floating(1);
  int64_t depth = x.sizes.back(), width = w.oneIn(4) ? depth : newWidth(w, rowsOf(x), depth);
  Writer::require(rowsOf(x) * depth * width <= 200 * w.maxElements);
  Var weight = w.oneIn(4) ? w.like(x.dtype, {width, depth}) : w.weight(x.dtype, {width, depth});
  Var y = w.call("linear", {x, weight, w.perhapsWeight(x.dtype, {width})});
  // A weight that is read both ways can have a good layout for only one.
  return w.oneIn(6) ? w.call("matmul", {w.call("tanh", {y}), weight}) : y;
}

Var matmul(Writer &w) {
  Var x = w.oneIn(10) ? w.any(2) : w.floating(2);
  int64_t depth = x.sizes.back();
  if (w.oneIn(6)) {
    Writer::require(product(x.sizes) * depth <= 200 * w.maxElements);
    return w.call("matmul", {w.call("transpose", {x, -1, -2}), x});
  }
  Ints sizes(ArrayRef(x.sizes).drop_back(2).drop_front(w.below(x.rank() - 1)));
  for (int64_t &size : sizes)
    size = w.oneIn(4) ? 1 : size;
  sizes.append({depth, newWidth(w, rowsOf(x), depth)});
  return w.call("matmul", {x, w.like(x.dtype, w.oneIn(8) ? Ints{depth} : sizes)});
}

/// Any mixture of shared, summed and free axes, each operand in any order.
Var einsum(Writer &w) {
  Var x = w.floating(2);
  std::string left, right, result;
  Ints sizes;
  int64_t kept = 1, depth = 1;
  auto insert = [&](char letter, std::optional<int64_t> sizeInRight, bool isInResult) {
    int64_t place = w.below(right.size() + 1);
    if (sizeInRight) {
      right.insert(place, 1, letter);
      sizes.insert(sizes.begin() + place, *sizeInRight);
    }
    if (isInResult)
      result.insert(w.below(result.size() + 1), 1, letter);
  };
  for (int64_t size : x.sizes) {
    left += static_cast<char>('a' + left.size());
    bool isSummed = w.oneIn(2);
    insert(left.back(), isSummed || w.oneIn(4) ? std::optional(size) : None, !isSummed);
    (isSummed ? depth : kept) *= size;
  }
  for (int64_t size : w.shape(w.between(1, 2), std::max<int64_t>(newWidth(w, kept, depth), 1)))
    insert(static_cast<char>('m' + right.size()), size, true);
  return w.call("einsum", {(left + ',' + right + "->" + result).c_str(), Vars{x, w.like(x.dtype, sizes)}});
}

Var convolution(Writer &w) {
  int64_t spatial = w.oneOf({1, 2, 2, 2, 2, 3});
  Var x = w.ofRank(spatial + 2);
  Ints kernel = w.draw(spatial, {1, 2, 3, 3, 3, 3, 5}), stride = w.draw(spatial, {1, 1, 1, 1, 2, 2, 3});
  Ints padding = w.draw(spatial, {0, 1, 1, 2}), dilation = w.draw(spatial, {1, 1, 1, 1, 2}), extra;
  bool isTransposed = w.oneIn(6);
  for (int64_t step : stride)
    extra.push_back(isTransposed ? w.below(step) : 0);
  int64_t channels = x.sizes[1], groups = w.oneOf<int64_t>({1, 1, 1, 1, 2, channels});
  // The reference makes a copy of every window.
  Writer::require(groups > 0 && channels % groups == 0 && product(x.sizes) * product(kernel) <= 10 * w.maxElements);
  int64_t places = product(x.sizes) / std::max<int64_t>(channels, 1) * groups;
  int64_t width = newWidth(w, places * (product(kernel) / 9 + 1), channels * product(kernel) / 4);
  Ints sizes = isTransposed ? Ints{channels, width} : Ints{width * groups, channels / groups};
  sizes.append(kernel);
  return w.call("convolution", {x, w.weight(x.dtype, sizes), w.perhapsWeight(x.dtype, {width * groups}), stride,
                                padding, dilation, isTransposed, extra, groups});
}

/// The most common layer of real networks, which gets paths of its own.
Var imageLayer(Writer &w) {
  Var x = w.floating();
  if (x.rank() != 4 || w.oneIn(3)) {
    int64_t channels = w.oneOf({1, 3, 16, 24, 32, 64, 80}), count = w.between(1, 6);
    Ints sides = w.shape(2, std::max<int64_t>(w.maxElements / 2 / count / std::max<int64_t>(channels, 16), 1));
    x = w.input(w.oneIn(4) ? "w" : "x", w.usualType, {count, channels, sides[0], sides[w.oneIn(2)]});
  }
  int64_t width = w.oneOf<int64_t>({2, 16, 32, 48, 64, x.sizes[1], x.sizes[1], x.sizes[1]}),
          side = w.oneOf({1, 3, 3, 3});
  Writer::require(product(x.sizes) * (width + 50) <= 100 * w.maxElements);
  int64_t groups = width == x.sizes[1] && w.oneIn(2) ? std::max<int64_t>(width, 1) : 1;
  Var y = w.call("conv2d",
                 {x, w.weight(x.dtype, {width, x.sizes[1] / groups, side, side}), w.perhapsWeight(x.dtype, {width}),
                  Ints(2, w.oneOf({1, 1, 1, 2})), Ints(2, w.oneIn(4) ? 0 : side / 2), Ints{1, 1}, groups});
  return w.oneIn(2) ? w.call("relu", {y}) : y;
}

/// Several products with one weight.
Var recurrence(Writer &w) {
  Var h = w.floating(2);
  int64_t width = h.sizes.back();
  Writer::require(product(h.sizes) * width <= 100 * w.maxElements);
  Var weight = w.like(h.dtype, {width, width}), start = h;
  for (int64_t steps = w.between(2, 4); steps > 0; --steps)
    h = w.call("tanh", {w.call("add", {w.call(w.oneIn(4) ? "matmul" : "linear", {h, weight}), start, 1})});
  return h;
}

Var pooling(Writer &w) {
  Var x = w.ofRank(4);
  Ints kernel = w.draw(2, {2, 2, 3, 3, 1}), stride = w.oneIn(2) ? kernel : w.draw(2, {1, 2, 2, 3});
  Ints padding = w.draw(2, {0, 0, 1});
  switch (w.below(7)) {
  case 0: return w.call("avg_pool2d", {x, kernel, stride, padding, w.oneIn(3), w.oneIn(2), None});
  case 1: return w.call("adaptive_avg_pool2d", {x, w.draw(2, {1, 2, 3})});
  case 2: return w.call("upsample_nearest2d", {x, Ints{2 * x.sizes[2], x.sizes[3] + w.below(4)}, None, None});
  case 3: return w.call("upsample_bilinear2d", {x, Ints{x.sizes[2] + 1, 2 * x.sizes[3]}, w.oneIn(2), None, None});
  default: return w.call("max_pool2d", {x, kernel, stride, padding, w.draw(2, {1, 1, 1, 2}), w.oneIn(3)});
  }
}

Var norm(Writer &w) {
  Var x = w.floating(2);
  int64_t channels = x.sizes[1];
  Ints last(ArrayRef(x.sizes).take_back(w.oneOf({1, 1, 2})));
  switch (w.below(5)) {
  case 0:
  case 1: return channelNorm(w, x, w.oneIn(4) ? "instance_norm" : "batch_norm");
  case 2:
    return w.call("group_norm", {x, w.oneOf<int64_t>({1, 2, channels}), w.weight(x.dtype, {channels}),
                                 w.weight(x.dtype, {channels}), 0.01, false});
  case 3: return w.call("rms_norm", {x, last, w.weight(x.dtype, last), 0.01});
  default: return w.call("layer_norm", {x, last, w.weight(x.dtype, last), w.weight(x.dtype, last), 0.01, false});
  }
}

Var softmax(Writer &w) {
  Var x = w.floating(1);
  return w.call(w.oneOf({"softmax", "log_softmax"}), {x, w.oneIn(2) ? -1 : w.axisOf(x), None});
}

Var attention(Writer &w) {
  Var query = w.ofRank(w.between(3, 4));
  if (query.rank() == 4 && w.oneIn(2))
    query = w.call("transpose", {query, 1, 2});
  Ints sizes = query.sizes;
  int64_t &length = sizes[query.rank() - 2], queries = length;
  length = w.oneIn(2) ? length : newWidth(w, rowsOf(query), sizes.back());
  Writer::require(rowsOf(query) * length <= 2 * w.maxElements);
  bool isCausal = w.oneIn(2);
  Operand mask = !isCausal && w.oneIn(2) ? Operand(w.like(query.dtype, {queries, length})) : None;
  return w.call("scaled_dot_product_attention",
                {query, w.like(query.dtype, sizes), w.like(query.dtype, sizes), mask, 0.0, isCausal});
}

Var embedding(Writer &w) {
  Ints sizes = w.shape(w.between(2, 3), w.maxElements);
  int64_t width = sizes.pop_back_val(), height = newWidth(w, width, 1);
  Var table = w.weight(w.usualType, {height, width});
  Var rows = w.call("embedding", {table, w.indices(sizes, height), w.oneIn(4) ? 0 : -1, false, w.oneIn(2)});
  return w.oneIn(5) && product(sizes) * height <= w.maxElements ? w.call("linear", {rows, table, None}) : rows;
}

Var crossEntropy(Writer &w) {
  Var x = w.ofRank(2);
  return w.call("cross_entropy_loss",
                {x, w.indices({x.sizes[0]}, x.sizes[1]), None, w.oneOf({0, 1, 2}), -100, w.oneOf({0.0, 0.0, 0.1})});
}

Var dropout(Writer &w) { return w.call("dropout", {w.floating(), 0.25, true}); }

Var recurrentCell(Writer &w) {
  Var x = w.ofRank(2);
  int64_t rows = x.sizes[0], width = std::min<int64_t>(newWidth(w, 3 * rows, x.sizes[1]), 96);
  return w.call("gru_cell", {x, w.like(x.dtype, {rows, width}), w.weight(x.dtype, {3 * width, x.sizes[1]}),
                             w.weight(x.dtype, {3 * width, width}), None, None});
}

constexpr Recipe Recipes[] = {
    {"linear", 9, linear},          {"matmul", 5, matmul},
    {"einsum", 4, einsum},          {"convolution", 9, convolution},
    {"image layer", 6, imageLayer}, {"recurrence", 3, recurrence},
    {"pooling", 4, pooling},        {"norm", 4, norm},
    {"softmax", 3, softmax},        {"attention", 2, attention},
    {"embedding", 2, embedding},    {"cross entropy", 1, crossEntropy},
    {"dropout", 1, dropout},        {"recurrent cell", 1, recurrentCell},
};

} // namespace

Var channelNorm(Writer &w, const Var &x, StringRef name) {
  Ints channels{x.sizes[1]};
  bool isTraining = !w.oneIn(5);
  Var mean = w.input("buffer", x.dtype, channels), variance = w.input("buffer", x.dtype, channels);
  return w.call(name, {x, w.perhapsWeight(x.dtype, channels), w.perhapsWeight(x.dtype, channels), mean,
                       isTraining ? variance : w.positive(variance), isTraining, 0.1, 0.01, false});
}

ArrayRef<Recipe> layerRecipes() { return Recipes; }

} // namespace gradus::test
