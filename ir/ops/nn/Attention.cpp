#include "ir/ops/Random.h"
#include "ir/ops/nn/Layers.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace gradus {

/// Repeats each head of `x` for the query heads that share it.
static Val shareHeads(Val x, Val query) {
  return x.size(-3) == 1 ? x : repeatEach(x, -3, divideAxis(query, -3, x.extent(-3)));
}

static Val transposed(Val x) { return transpose(x, -2, -1); }

/// Each block has sizes of its own, and so kernels of its own to compile.
constexpr int64_t MinCausalBlock = 64, MaxCausalBlocks = 4;

namespace {

/// Some queries, with the keys and values that they can see.
struct QueryBlock {
  Val query, key, value;
  /// The position of the first query. If there is one, no query sees a later key.
  std::optional<int64_t> first;

  Val scores(OptionalVal mask, double scale) const {
    Val scores = matrixProduct(query, transposed(key));
    scores = scores * scale;
    Scalar never = Scalar::lowest(scores.dtype());
    if (mask && mask->dtype() == DType::Bool) {
      scores = where(broadcastTo(*mask, scores.sizes()), scores, never);
    } else if (mask) {
      requireFloating(*mask);
      scores = scores + broadcastTo(convert(*mask, scores.dtype()), scores.sizes());
    }
    return hideLaterKeys(scores, -1, -2, never);
  }

  Val hideLaterKeys(Val x, int64_t keyAxis, int64_t queryAxis, Scalar fill) const {
    if (!first)
      return x;
    Val keys = convert(indicesAlong(x, keyAxis), DType::Int), queries = convert(indicesAlong(x, queryAxis), DType::Int);
    return where(keys <= queries + *first, x, fill);
  }

  /// Its rows of a tensor that has one for each query.
  Val own(Val x) const { return slice(x, -2, first.value_or(0), query.size(-2)); }

  Val mix(Val weights) const { return convert(matrixProduct(convert(weights, value.dtype()), value), query.dtype()); }
};

} // namespace

/// A block of causal queries needs only the keys up to its end, which spares up to three eighths of the arithmetic.
static std::vector<QueryBlock> blocksOf(Val query, Val key, Val value, bool isCausal, bool isMasked = false) {
  if (!isCausal || isMasked || !query.size(-2).isStatic() || !key.size(-2).isStatic() ||
      query.extent(-2) < 2 * MinCausalBlock)
    return {{query, key, value, isCausal ? std::optional(0) : std::nullopt}};
  int64_t count = query.extent(-2), parts = std::min(count / MinCausalBlock, MaxCausalBlocks);
  int64_t length = llvm::alignTo(llvm::divideCeil(count, parts), 16);
  std::vector<QueryBlock> blocks;
  for (int64_t first = 0; first < count; first += length) {
    int64_t end = std::min(first + length, count), visible = std::min(end, key.extent(-2));
    blocks.push_back(
        {slice(query, -2, first, end - first), slice(key, -2, 0, visible), slice(value, -2, 0, visible), first});
  }
  return blocks;
}

static void requireOperands(Val query, Val key, Val value) {
  requireFloating(query);
  for (Val operand : {query, key, value}) {
    requireRank(operand, 2, MaxRank);
    requireSameType(query, operand);
  }
  requireEqualAxes(query, -1, key, -1);
  requireEqualAxes(key, -2, value, -2);
}

static bool haveSameHeads(Val query, Val key, Val value) {
  return llvm::all_of(Vals{query, key, value}, [&](Val x) {
    return x.rank() == 4 && x.type().isStatic() && x.size(0) == query.size(0) && x.size(1) == query.size(1);
  });
}

static void requirePlainOperands(Val query, Val key, Val value) {
  requireOperands(query, key, value);
  if (!haveSameHeads(query, key, value))
    fail(query, "{0}, {1} and {2} must have four static sizes, and agree in the first two", query, key, value);
}

/// Divides the results by the totals, since there are fewer of them than of the weights.
static Vals plainAttention(Val query, Val key, Val value, double scale, bool isCausal) {
  requirePlainOperands(query, key, value);
  Vals results, logarithms;
  for (const QueryBlock &block : blocksOf(query, key, value, isCausal)) {
    SoftmaxTerms terms = softmaxTerms(block.scores({}, scale), 3);
    Val mixed = matrixProduct(convert(terms.exponentials, value.dtype()), block.value);
    results.push_back(convert(mixed * terms.inverseTotal(), query.dtype()));
    logarithms.push_back(terms.greatest + log(terms.total));
  }
  return {concat(results, -2), concat(logarithms, -2)};
}

/// The gradients in a block's queries, keys and values. Its weights are those of the forward pass, once equal nodes
/// are merged.
static Vals gradientsFromKeptWeights(const QueryBlock &block, Val g, Val mean, double scale) {
  DType dtype = g.dtype();
  SoftmaxTerms terms = softmaxTerms(block.scores({}, scale), 3);
  Val exponentials = convert(terms.exponentials, dtype), inverse = terms.inverseTotal();
  Val ofWeights = matrixProduct(g, transposed(block.value));
  Val ofScores = convert(widen(exponentials) * ((ofWeights - mean) * (inverse * scale)), dtype);
  Val ofQueries = matrixProduct(ofScores, block.key), ofKeys = matrixProduct(transposed(ofScores), block.query);
  // In `Half` the smaller gradient could vanish.
  if (dtype == DType::Half)
    return {ofQueries, ofKeys, matrixProduct(transposed(convert(widen(exponentials) * inverse, dtype)), g)};
  return {ofQueries, ofKeys, matrixProduct(transposed(exponentials), convert(widen(g) * inverse, dtype))};
}

/// The same from weights that are computed again, with a row for each key, as two of the three products want them.
static Vals gradientsFromFreshWeights(const QueryBlock &block, Val g, Val mean, Val logSumExp, double scale) {
  Val scores = matrixProduct(block.key, transposed(block.query)) * scale;
  Val weights = convert(
      exp(block.hideLaterKeys(scores, -2, -1, Scalar::lowest(scores.dtype())) - transposed(logSumExp)), g.dtype());
  Val ofValues = matrixProduct(weights, g);
  Val ofWeights = matrixProduct(block.value, transposed(g));
  Val ofScores = convert(widen(weights) * ((ofWeights - transposed(mean)) * scale), g.dtype());
  Val ofKeys = matrixProduct(ofScores, block.query);
  return {matrixProduct(transposed(ofScores), block.key), ofKeys, ofValues};
}

/// Whether the weights are so many that waiting in memory would cost them about as much as one more product.
static bool recomputesWeights(ArrayRef<QueryBlock> blocks, Val query) {
  constexpr double MinWeights = 2 << 20, MinKeysPerFeature = 4;
  double weights = 0;
  for (const QueryBlock &block : blocks)
    weights += 1.0 * product(block.query.type().sizes().drop_back()) * block.key.extent(-2);
  return weights >= std::max(MinWeights, MinKeysPerFeature * product(query.type().sizes()));
}

static Vals plainAttentionGradient(Val query, Val key, Val value, Val result, Val logSumExp, Val g, double scale,
                                   bool isCausal) {
  requirePlainOperands(query, key, value);
  if (logSumExp.dtype() != computeType(query.dtype()))
    fail(query, "{0} must be {1}", logSumExp, computeType(query.dtype()));
  requireSizes(logSumExp, sizesWith(query, 3, 1));
  for (Val x : {result, g}) {
    requireSameType(query, x);
    requireSizes(x, sizesWith(query, 3, value.size(3)));
  }
  std::vector<QueryBlock> blocks = blocksOf(query, key, value, isCausal);
  bool recomputes = recomputesWeights(blocks, query);
  Val mean = sum(widen(g) * widen(result), {3}), ofKeys, ofValues;
  Vals ofQueries;
  auto add = [&](Val &total, Val part) {
    part = embed(part, -2, 0, key.size(-2));
    total = total ? total + part : part;
  };
  for (const QueryBlock &block : blocks) {
    Vals parts = recomputes
                     ? gradientsFromFreshWeights(block, block.own(g), block.own(mean), block.own(logSumExp), scale)
                     : gradientsFromKeptWeights(block, block.own(g), block.own(mean), scale);
    ofQueries.push_back(convert(parts[0], query.dtype()));
    add(ofKeys, parts[1]);
    add(ofValues, parts[2]);
  }
  return {concat(ofQueries, -2), convert(ofKeys, query.dtype()), convert(ofValues, query.dtype())};
}

static Vals attentionGradients(const Vals &gs, const Vals &ys, Val query, Val key, Val value, double scale,
                               bool isCausal) {
  Val g = gs[0] ? gs[0] : fullLike(ys[0], 0);
  Vals gradients =
      query.builder().apply("gradus::attention_gradient", {query, key, value, ys[0], ys[1], g, scale, isCausal}).vals();
  if (!gs[1])
    return gradients;
  QueryBlock whole{query, key, value, isCausal ? std::optional(0) : std::nullopt};
  Val ofScores = exp(whole.scores({}, scale) - ys[1]) * (gs[1] * scale);
  gradients[0] = convert(gradients[0] + matrixProduct(ofScores, widen(key)), query.dtype());
  gradients[1] = convert(gradients[1] + matrixProduct(transposed(ofScores), widen(query)), key.dtype());
  return gradients;
}

static Val attention(Val query, Val key, Val value, OptionalVal mask, double dropoutRate, bool isCausal,
                     std::optional<double> scale, bool sharesHeads) {
  requireOperands(query, key, value);
  if (sharesHeads) {
    key = shareHeads(key, query);
    value = shareHeads(value, query);
  }

  double factor = scale.value_or(1 / std::sqrt(std::max<int64_t>(query.extent(-1), 1)));
  if (!mask && dropoutRate == 0 && haveSameHeads(query, key, value))
    return query.builder().apply("gradus::attention", {query, key, value, factor, isCausal}).vals()[0];
  Vals parts;
  for (const QueryBlock &block : blocksOf(query, key, value, isCausal, mask.has_value())) {
    Val scores = block.scores(mask, factor);
    Val weights = query.builder().call("gradus::softmax", {scores, scores.rank() - 1, mask.has_value()});
    parts.push_back(block.mix(dropoutRate != 0 ? dropout(weights, dropoutRate) : weights));
  }
  return concat(parts, -2);
}

void defineAttention(OpSet &ops) {
  ops.function("gradus::attention(Tensor query, Tensor key, Tensor value, *, float scale, bool causal) -> "
               "(Tensor, Tensor)")
      .doc("Attention on [batch, head, position, feature], and the log-sum-exp of each query's scores.")
      .body(plainAttention)
      .grads(attentionGradients);
  ops.function("gradus::attention_gradient(Tensor query, Tensor key, Tensor value, Tensor result, Tensor log_sum_exp, "
               "Tensor gradient, *, float scale, bool causal) -> (Tensor, Tensor, Tensor)")
      .doc("The gradients in the three operands of `attention`, given its two results and the gradient in the first.")
      .differentiability(Differentiability::Forbidden)
      .body(plainAttentionGradient);
  ops.composite("aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
                "float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor")
      .doc("`softmax(scale * query @ key.mT + mask) @ value`. A query that may attend to nothing gives zeros.")
      .autocast(Autocast::Lower)
      .random()
      .body(attention);
}

} // namespace gradus
