#include "ir/ops/nn/Resample.h"

#include "ir/Memory.h"

#include <map>

namespace gradus {

/// In the table of sources, pads the rows that have fewer taps.
static constexpr int64_t NoSource = -1;

static void requireTableFits(Val x, int64_t axis, int64_t size, int64_t width) {
  constexpr int64_t MaxTableSize = 1 << 22;
  if (size > MaxTableSize / width)
    fail(x, "resizing an axis from {0} to {1} takes more than 2^22 weights, which is the limit", x.size(axis), size);
}

void requireWeightForEachSource(Val x, int64_t axis, int64_t size) {
  if (size > 0)
    requireTableFits(x, axis, size, llvm::divideCeil(x.extent(axis), size));
}

Val resample(Val x, int64_t axis, int64_t size, function_ref<Taps(int64_t)> tapsOf) {
  std::vector<Taps> rows;
  int64_t width = 1;
  for (int64_t index = 0; index < size; ++index) {
    width = std::max<int64_t>(width, rows.emplace_back(tapsOf(index)).size());
    requireTableFits(x, axis, size, width);
  }
  // Each source and each weight is an argument, then an attribute of the node, then an argument of its formula.
  claimMemory(size * width * 2 * (2 * sizeof(Arg) + sizeof(Literal)));
  Arg::List sources, weights;
  for (Taps &row : rows) {
    row.resize(width, {NoSource, 1});
    for (Tap tap : row) {
      sources.emplace_back(tap.source);
      weights.emplace_back(tap.weight);
    }
  }
  return x.builder().call("gradus::resample", {x, x.axis(axis), width, sources, weights});
}

static Val weightedSums(Val x, Axis axis, int64_t width, Ints sources, std::vector<double> weights) {
  int64_t size = x.extent(axis);
  if (width <= 0 || sources.size() % width != 0 || weights.size() != sources.size() ||
      llvm::any_of(sources, [&](int64_t source) { return source < NoSource || source >= size; }))
    fail(x, "the sources and weights must be equally many rows of {0}, with each source in [-1, {1})", width, size);
  int64_t count = sources.size() / width;
  Dims sizes = sizesWith(x, axis, count);
  if (size == 0 || count == 0)
    return full(x.builder(), sizes, 0, x.dtype());

  auto table = [&](const auto &values, DType dtype) {
    Ints shape(x.rank() + 1, 1);
    shape[axis] = count;
    shape[axis + 1] = width;
    return x.builder().constant(Tensor::of(dtype, shape, std::vector<Scalar>(values.begin(), values.end())));
  };
  Val indices = table(sources, DType::Long);
  Val terms = splitAxis(take(x, indices, axis), axis, {count, width});
  if (llvm::any_of(weights, [](double weight) { return weight != 1; }))
    terms = terms * table(weights, x.dtype());
  if (llvm::is_contained(sources, NoSource))
    terms = where(indices == NoSource, 0, terms);
  return reshape(sum(terms, {axis + 1}), sizes);
}

void defineResample(OpSet &ops) {
  ops.function("gradus::resample(Tensor x, *, int axis, int width, int[] sources, float[] weights) -> Tensor")
      .doc("Weighted sums along `axis`, one for each row of `width` sources and weights. A source of -1 adds nothing.")
      .body(weightedSums)
      .grad("x", [](Val g, Val, Val x, int64_t axis, int64_t width, Ints sources, std::vector<double> weights) {
        std::map<int64_t, Taps> readers;
        for (auto [entry, source] : llvm::enumerate(sources))
          readers[source].push_back({static_cast<int64_t>(entry) / width, weights[entry]});
        return resample(g, axis, x.extent(axis), [&](int64_t source) { return readers[source]; });
      });
}

} // namespace gradus
