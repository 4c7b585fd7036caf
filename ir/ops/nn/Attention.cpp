#include "ir/ops/Random.h"
#include "ir/ops/nn/Layers.h"

#include <cmath>

namespace gradus {

/// Repeats each head of `x` for the query heads that share it.
static Val shareHeads(Val x, Val query) {
  return x.size(-3) == 1 ? x : repeatEach(x, -3, divideAxis(query, -3, x.extent(-3)));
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

  Val scores = matrixProduct(query, transpose(key, -2, -1));
  scores = scores * scale.value_or(1 / std::sqrt(std::max<int64_t>(query.extent(-1), 1)));
  Scalar never = Scalar::lowest(scores.dtype());
  if (mask && mask->dtype() == DType::Bool) {
    scores = where(broadcastTo(*mask, scores.sizes()), scores, never);
  } else if (mask) {
    requireFloating(*mask);
    scores = scores + broadcastTo(convert(*mask, scores.dtype()), scores.sizes());
  }
  if (isCausal) {
    Val keys = convert(indicesAlong(scores, -1), DType::Int), queries = convert(indicesAlong(scores, -2), DType::Int);
    scores = where(keys <= queries, scores, never);
  }
  Val weights = query.builder().call("gradus::softmax", {scores, scores.rank() - 1, mask.has_value()});
  if (dropoutRate != 0)
    weights = dropout(weights, dropoutRate);
  return convert(matrixProduct(convert(weights, value.dtype()), value), query.dtype());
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
