#include "ir/ops/nn/Layers.h"

namespace gradus {

static Val normAlong(Val x, double power, int64_t axis, bool keepAxis) {
  return x.builder().call("aten::linalg_vector_norm", {x, power, Ints{axis}, keepAxis});
}

static Val cosineSimilarity(Val a, Val b, int64_t axis, double eps) {
  if (eps < 0)
    fail(a, "eps is {0}, but must not be negative", Scalar(eps));
  Dims sizes = broadcastSizes({a, b});
  auto direction = [&](Val operand) {
    Val x = broadcastTo(operand, sizes), length = normAlong(x, 2, axis, true);
    // PyTorch raises a short length to eps, but lets its gradient pass.
    Val fixed = detach(length), raised = length - fixed + eps;
    return x * (1 / where(fixed < eps, raised, length));
  };
  Val left = direction(a), terms = left * direction(b);
  return sizes.empty() ? terms : squeeze(sum(terms, {axis}), {axis});
}

void defineDistances(OpSet &ops) {
  auto distance = [&](StringRef schema, StringRef doc, auto formula, Domain domain) {
    ops.composite(schema).doc(doc).autocast(Autocast::Fp32).body(formula).around(pointwise(domain));
  };
  distance("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
           "The cosine of the angle between vectors along `dim`, whose lengths count as at least `eps`.",
           cosineSimilarity, Domain::Floating);
  distance(
      "aten::pairwise_distance(Tensor x1, Tensor x2, float p=2, float eps=1e-06, bool keepdim=False) -> Tensor",
      "The `p`-norm of `x1 - x2 + eps` along the last axis.",
      [](Val a, Val b, double power, double eps, bool keepAxis) { return normAlong(a - b + eps, power, -1, keepAxis); },
      Domain::ToFloating);
  distance(
      "aten::cdist(Tensor x1, Tensor x2, float p=2, int? compute_mode=None) -> Tensor",
      "The `p`-norm distance from each row of `x1` to each row of `x2`.",
      [](Val a, Val b, double power) {
        requireRank(a, 2, MaxRank);
        requireRank(b, 2, MaxRank);
        requireEqualAxes(a, -1, b, -1);
        if (power < 0)
          fail(a, "p is {0}, but must not be negative", Scalar(power));
        Val rows = unsqueeze(a, a.rank() - 1);
        return normAlong(rows - unsqueeze(b, b.rank() - 2), power, -1, false);
      },
      Domain::Floating);
}

} // namespace gradus
