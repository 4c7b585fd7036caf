#include "ir/ops/Random.h"
#include "ir/ops/nn/Layers.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace gradus {

/// Repeats each head of `x` for the query heads that share it.
static Val shareHeads(Val x, Val query) {
  return x.size(-3) == 1 ? x : repeatEach(x, -3, divideAxis(query, -3, x.extent(-3)));
}

/// Each block has sizes of its own, and so kernels of its own to compile.
constexpr int64_t MinCausalBlock = 64, MaxCausalBlocks = 4;

/// With `firstQuery`, the position of the first query, no query sees a later key.
static Val attend(Val query, Val key, Val value, OptionalVal mask, double dropoutRate,
                  std::optional<int64_t> firstQuery, double scale) {
  Val scores = matrixProduct(query, transpose(key, -2, -1));
  scores = scores * scale;
  Scalar never = Scalar::lowest(scores.dtype());
  if (mask && mask->dtype() == DType::Bool) {
    scores = where(broadcastTo(*mask, scores.sizes()), scores, never);
  } else if (mask) {
    requireFloating(*mask);
    scores = scores + broadcastTo(convert(*mask, scores.dtype()), scores.sizes());
  }
  if (firstQuery) {
    Val keys = convert(indicesAlong(scores, -1), DType::Int), queries = convert(indicesAlong(scores, -2), DType::Int);
    scores = where(keys <= queries + *firstQuery, scores, never);
  }
  Val weights = query.builder().call("gradus::softmax", {scores, scores.rank() - 1, mask.has_value()});
  if (dropoutRate != 0)
    weights = dropout(weights, dropoutRate);
  return convert(matrixProduct(convert(weights, value.dtype()), value), query.dtype());
}

static Val attention(Val query, Val key, Val value, OptionalVal mask, double dropoutRate, bool isCausal,
                     std::optional<double> scale, bool sharesHeads) {
  requireFloating(query);
  for (Val operand : {query, key, value}) {
    requireRank(operand, 2, MaxRank);
    requireSameType(query, operand);
  }
  requireEqualAxes(query, -1, key, -1);
  requireEqualAxes(key, -2, value, -2);
  if (sharesHeads) {
    key = shareHeads(key, query);
    value = shareHeads(value, query);
  }

  double factor = scale.value_or(1 / std::sqrt(std::max<int64_t>(query.extent(-1), 1)));
  if (!isCausal || mask || !query.size(-2).isStatic() || !key.size(-2).isStatic() ||
      query.extent(-2) < 2 * MinCausalBlock)
    return attend(query, key, value, mask, dropoutRate, isCausal ? std::optional(0) : std::nullopt, factor);

  // A block of queries needs only the keys up to its end, which spares up to three eighths of the arithmetic.
  int64_t count = query.extent(-2), blocks = std::min(count / MinCausalBlock, MaxCausalBlocks);
  int64_t length = llvm::alignTo(llvm::divideCeil(count, blocks), 16);
  Vals parts;
  for (int64_t first = 0; first < count; first += length) {
    int64_t end = std::min(first + length, count), visible = std::min(end, key.extent(-2));
    Val queries = slice(query, -2, first, end - first), keys = slice(key, -2, 0, visible);
    parts.push_back(attend(queries, keys, slice(value, -2, 0, visible), {}, dropoutRate, first, factor));
  }
  return concat(parts, -2);
}

void defineAttention(OpSet &ops) {
  ops.composite("aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
                "float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor")
      .doc("`softmax(scale * query @ key.mT + mask) @ value`. A query that may attend to nothing gives zeros.")
      .autocast(Autocast::Lower)
      .random()
      .body(attention);
}

} // namespace gradus
