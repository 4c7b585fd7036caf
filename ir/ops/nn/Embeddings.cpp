#include "ir/ops/nn/Layers.h"
#include "ir/ops/nn/Lookups.h"

namespace gradus {
namespace {

/// The rows of `table` for a vector of checked indices.
Val lookUp(Val table, Val indices, std::optional<int64_t> padding, bool scaleByFrequency) {
  Builder &builder = table.builder();
  if (padding && isLookedUpOften(table, indices.size(0))) {
    Val frozen = detach(table);
    return lookUp(where(indicesAlong(table, 0) == *padding, frozen, table), indices, {}, scaleByFrequency);
  }
  Val rows = take(table, indices, 0);
  if (scaleByFrequency && isFloating(table.dtype())) {
    Val counts = take(countLookups(table, indices, computeType(table.dtype())), indices, 0);
    rows = builder.call("gradus::scale_gradient", {rows, unsqueeze(1 / counts, 1)});
  }
  if (!padding)
    return rows;
  Val frozen = detach(rows);
  return where(unsqueeze(indices == *padding, 1), frozen, rows);
}

Val embedding(Val table, Val indices, int64_t padding, bool scaleByFrequency) {
  requireRank(table, 2);
  Val flat = formulas::flatten(checkIndex(asIndices(indices), table.size(0)));
  Val rows = lookUp(table, flat, padding >= 0 ? std::optional(padding) : std::nullopt, scaleByFrequency);
  return splitAxis(rows, 0, indices.sizes());
}

Val limitRowNorms(Val table, Val indices, double highest, double power) {
  requireRank(table, 2);
  requireFloating(table);
  Val flat = formulas::flatten(checkIndex(asIndices(indices), table.size(0), "index", true));
  Val rows = widen(take(table, flat, 0));
  Val norms = table.builder().call("aten::linalg_vector_norm", {rows, power, Ints{1}, true});
  Val shrunk = highest / (norms + 1e-7);
  return scatter(table, unsqueeze(flat, 1), rows * where(norms > highest, shrunk, 1), 0, Combine::Set);
}

/// The division of a vector of indices into bags.
class Bags {
public:
  Bags(Val offsets, const Dim &total, bool endsWithTotal)
      : builder(offsets.builder()), total(total), count(offsets.size(0) - endsWithTotal) {
    if (endsWithTotal && offsets.size(0) == 0)
      fail(offsets, "{0} is empty, but include_last_offset needs at least one offset", offsets);
    if (areEven(offsets)) {
      owners = iota(builder, total) / *width;
      return;
    }
    Val previous = slice(pad(offsets, 0, 1, 0), 0, 0, offsets.size(0));
    Val highest = where(indicesAlong(offsets, 0) == 0, 0, total), isOrdered = offsets >= previous;
    offsets = check(offsets, isOrdered & (offsets <= highest),
                    "offset {} is out of place: offsets start at 0, ascend and stay within the indices");
    Val starts = scatter(full(builder, {total + 1}, 0, DType::Long), offsets, builder.number(1), 0, Combine::Add);
    owners = slice(scan(starts, 0, Combine::Add), 0, 0, total) - 1;
  }

  /// Combines the rows of each bag.
  Val combine(Val rows, Combine how) const {
    if (width)
      return squeeze(reduce(splitAxis(rows, 0, {count, *width}), {1}, how), {1});
    // The extra bag takes what lies past the last offset.
    Val start = full(builder, {count + 1, rows.size(1)}, identityOf(how, rows.dtype()), rows.dtype());
    return slice(scatter(start, unsqueeze(owners, 1), rows, 0, how), 0, 0, count);
  }

  /// The row of each bag's first maximum among those that count, in each column; `total` if there is none.
  Val firstMaximum(Val rows, Val isCounted) const {
    Val candidates = where(isCounted, detach(rows), Scalar::lowest(rows.dtype()));
    Val isBest = candidates == take(combine(candidates, Combine::Max), owners, 0);
    isBest = (isBest | isNaN(candidates)) & isCounted;
    return min(combine(where(isBest, indicesAlong(rows, 0), total), Combine::Min), total);
  }

  /// The bag of each index.
  Val owners;

private:
  /// Whether the offsets are known to make bags of one size, as they do for a matrix of indices.
  bool areEven(Val offsets) {
    if (!total.isStatic() || !count.isStatic() || count == 0 || total == 0 || total.constant() % count.constant() != 0)
      return false;
    int64_t step = total.constant() / count.constant();
    std::optional<Tensor> known = offsets.evaluate();
    if (!known || llvm::any_of(range(known->numel()), [&](int64_t at) { return known->get(at).toInt() != at * step; }))
      return false;
    width = step;
    return true;
  }

  Builder &builder;
  Dim total;
  Dim count;
  std::optional<int64_t> width;
};

enum class BagMode : uint8_t { Sum, Mean, Max };

Vals embeddingBag(Val table, Val input, Val offsets, bool scaleByFrequency, int64_t modeCode, Ignored,
                  OptionalVal weights, bool endsWithTotal, std::optional<int64_t> padding) {
  requireRank(table, 2);
  requireFloating(table);
  requireRank(input, 1);
  requireRank(offsets, 1);
  if (modeCode < 0 || modeCode > 2)
    fail(table, "the mode is {0}, but must be 0 (sum), 1 (mean) or 2 (max)", modeCode);
  auto mode = static_cast<BagMode>(modeCode);
  if (padding && (*padding < -table.extent(0) || *padding >= table.extent(0)))
    fail(table, "padding_idx is {0}, but {1} has {2} rows", *padding, table, table.size(0));
  if (padding && *padding < 0)
    *padding += table.extent(0);

  Val indices = checkIndex(asIndices(input), table.size(0));
  Bags bags(asIndices(offsets), indices.size(0), endsWithTotal);
  Val rows = widen(lookUp(table, indices, {}, scaleByFrequency));
  if (weights) {
    if (mode != BagMode::Sum)
      fail(table, "per_sample_weights need the mode 0 (sum), not {0}", modeCode);
    requireSameType(table, *weights);
    requireSizes(*weights, input.sizes());
    rows = rows * unsqueeze(widen(*weights), 1);
  }
  Val isCounted =
      unsqueeze(padding ? indices != *padding : full(table.builder(), indices.sizes(), true, DType::Bool), 1);
  Val bagSizes = bags.combine(convert(isCounted, DType::Long), Combine::Add);

  Val y, chosen = squeeze(bagSizes, {1});
  if (mode == BagMode::Max) {
    Val best = bags.firstMaximum(rows, isCounted);
    y = gather(pad(rows, 0, 0, 1), best, 0);
    chosen = reshape(take(pad(indices, 0, 0, 1), best, 0), best.sizes());
  } else {
    y = bags.combine(padding ? where(isCounted, rows, 0) : rows, Combine::Add);
    if (mode == BagMode::Mean)
      y = y * (1 / convert(max(bagSizes, 1), y.dtype()));
  }
  return {convert(y, table.dtype()), bags.owners, squeeze(bagSizes, {1}), chosen};
}

} // namespace

void defineEmbeddings(OpSet &ops) {
  ops.function("gradus::scale_gradient(Tensor x, Tensor factor) -> Tensor")
      .doc("`x`; the gradient that passes back through it is multiplied by `factor`.")
      .body([](Val x) { return x; })
      .grad("x", [](Val g, Val, Val x, Val factor) { return g * broadcastTo(factor, x.sizes()); });

  ops.composite("aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
                "bool sparse=False) -> Tensor")
      .doc("The rows of `weight` at `indices`. The row `padding_idx` gets no gradient.")
      .body(embedding);
  ops.composite("aten::embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> Tensor")
      .doc("Shrinks the rows at `indices` whose norm is above `max_norm` to that norm.")
      .differentiability(Differentiability::Forbidden)
      .inPlace()
      .body(limitRowNorms);
  // PyTorch has the first eight arguments as an overload of their own.
  ops.composite("aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, "
                "int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, "
                "int? padding_idx=None) -> (Tensor, Tensor, Tensor, Tensor)")
      .doc("The sum, mean or maximum of the rows in each bag; then each index's bag, the bags' sizes, and in mode 2 "
           "the rows that held the maxima.")
      .body(embeddingBag);
}

} // namespace gradus
