#include "ir/ops/nn/Layers.h"

#include <numbers>

namespace gradus {
namespace {

Val hinge(Val x) { return x.builder().call("aten::clamp_min", {x, 0}); }

/// Quadratic within `width` of 0, and `abs(error) - width / 2` beyond.
Val smoothAbs(Val error, double width) {
  Val distance = abs(error);
  if (width == 0)
    return distance;
  Val isNear = distance < width;
  Val near = where(isNear, error, 0), quadratic = near * near * (0.5 / width);
  return where(isNear, quadratic, distance - width / 2);
}

Val checkProbability(Val x, StringRef what) {
  Val isAboveZero = x >= 0;
  return check(x, isAboveZero & (x <= 1), what.str() + " {} is outside [0, 1]");
}

Val weighted(Val losses, OptionalVal weight) { return weight ? losses * broadcastTo(*weight, losses.sizes()) : losses; }

Val binaryCrossEntropy(Val x, Val target, OptionalVal weight, int64_t reduction) {
  if (differ(x.numel(), target.numel()) || x.rank() == target.rank())
    requireSizes(target, x.sizes());
  Val predicted = checkProbability(x, "the prediction");
  Val wanted = checkProbability(reshape(target, x.sizes()), "the target");
  return reduceLoss(weighted(x.builder().call("gradus::binary_cross_entropy", {predicted, wanted}), weight), reduction);
}

Val binaryCrossEntropyWithLogits(Val x, Val target, OptionalVal weight, OptionalVal positiveWeight, int64_t reduction) {
  Val surprise = softplus(-x);
  if (positiveWeight)
    surprise = weighted(surprise, (*positiveWeight - 1) * target + 1);
  return reduceLoss(weighted((1 - target) * x + surprise, weight), reduction);
}

Val klDivergence(Val x, Val target, int64_t reduction, bool isTargetLogarithm) {
  if (isTargetLogarithm) {
    Val probability = exp(target);
    return reduceLoss(probability * (target - x), reduction);
  }
  Val negativeEntropy = x.builder().call("aten::xlogy", {target, target});
  return reduceLoss(negativeEntropy - target * x, reduction);
}

Val poissonLoss(Val x, Val target, bool isLogarithm, bool withStirling, double eps, int64_t reduction) {
  Val rate = isLogarithm ? exp(x) : x;
  Val losses = rate - target * (isLogarithm ? x : log(x + eps));
  if (withStirling) {
    Val isSmall = target <= 1, count = where(isSmall, 1, target);
    Val leading = count * log(count) - count;
    losses = losses + where(isSmall, 0, leading + log(count * (2 * std::numbers::pi)) * 0.5);
  }
  return reduceLoss(losses, reduction);
}

Val cosineEmbeddingLoss(Val a, Val b, Val target, double margin, int64_t reduction) {
  requireRank(target, 0, 1);
  requireRank(a, target.rank() + 1);
  requireRank(b, a.rank());
  auto dot = [](Val x, Val y) { return squeeze(sum(x * y, {-1}), {-1}); };
  constexpr double Eps = 1e-12;
  Val squareOfA = dot(a, a) + Eps, squareOfB = dot(b, b) + Eps, lengths = sqrt(squareOfA * squareOfB);
  Val cosine = dot(a, b) / lengths;
  Val pull = 1 - cosine, push = hinge(cosine - margin);
  Val unlike = where(target == -1, push, 0);
  return reduceLoss(where(target == 1, pull, unlike), reduction);
}

Val tripletMarginLoss(Val anchor, Val positive, Val negative, double margin, double power, double eps, bool swap,
                      int64_t reduction) {
  requireRank(positive, anchor.rank());
  requireRank(negative, anchor.rank());
  auto distance = [&](Val a, Val b) { return a.builder().call("aten::pairwise_distance", {a, b, power, eps}); };
  Val near = distance(anchor, positive), far = distance(anchor, negative);
  if (swap)
    far = min(far, distance(positive, negative));
  return reduceLoss(hinge(near + margin - far), reduction);
}

} // namespace

void defineLosses(OpSet &ops) {
  ops.function("gradus::binary_cross_entropy(Tensor x, Tensor target) -> Tensor")
      .doc("The cross entropy of probabilities of two classes, finite at 0 and 1 in value and gradient.")
      .body([](Val x, Val target) {
        constexpr double LeastLogarithm = -100;
        Val miss = max(log1p(-x), LeastLogarithm), hit = target * max(log(x), LeastLogarithm);
        return (target - 1) * miss - hit;
      })
      .grad("x",
            [](Val g, Val, Val x, Val target) {
              Val variance = max((1 - x) * x, 1e-12F);
              return g * (x - target) / variance;
            })
      .grad("target", [](Val g, Val, Val x) { return g * log((1 - x) / x); });

  auto loss = [&](StringRef schema, StringRef doc, auto formula, Domain domain = Domain::Floating) -> OpSet::Entry & {
    return ops.composite(schema).doc(doc).autocast(Autocast::Loss).body(formula).around(pointwise(domain));
  };
  loss("aten::mse_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", "Squared errors.",
       [](Val x, Val target, int64_t reduction) {
         Val error = x - target;
         return reduceLoss(error * error, reduction);
       })
      .out();
  loss("aten::l1_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", "Absolute errors.",
       [](Val x, Val target, int64_t reduction) { return reduceLoss(abs(x - target), reduction); });
  loss("aten::smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.0) -> Tensor",
       "Absolute errors, rounded off by a parabola within `beta` of 0.",
       [](Val x, Val target, int64_t reduction, double beta) {
         if (beta < 0)
           fail(x, "beta is {0}, but must not be negative", Scalar(beta));
         return reduceLoss(smoothAbs(x - target, beta), reduction);
       })
      .out();
  loss("aten::huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.0) -> Tensor",
       "Half the squared error within `delta` of 0, and linear beyond.",
       [](Val x, Val target, int64_t reduction, double delta) {
         if (delta <= 0)
           fail(x, "delta is {0}, but must be positive", Scalar(delta));
         return reduceLoss(smoothAbs(x - target, delta) * delta, reduction);
       })
      .out();
  loss("aten::binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1) -> Tensor",
       "The cross entropy of probabilities of two classes.", binaryCrossEntropy)
      .out();
  loss("aten::binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, "
       "Tensor? pos_weight=None, int reduction=1) -> Tensor",
       "`binary_cross_entropy` of `sigmoid(self)`, without overflow.", binaryCrossEntropyWithLogits);
  loss("aten::kl_div(Tensor self, Tensor target, int reduction=1, *, bool log_target=False) -> Tensor",
       "The terms of the Kullback-Leibler divergence of `target` from the log-probabilities `self`.", klDivergence);
  loss("aten::poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction) -> "
       "Tensor",
       "The negative log-likelihood of counts under Poisson rates.", poissonLoss, Domain::ToFloating);
  loss("aten::soft_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
       "The logistic loss for targets of 1 and -1.",
       [](Val x, Val target, int64_t reduction) { return reduceLoss(softplus(-(x * target)), reduction); })
      .out();
  loss("aten::hinge_embedding_loss(Tensor self, Tensor target, float margin=1.0, int reduction=1) -> Tensor",
       "`self` where `target` is 1, and its shortfall from `margin` where `target` is -1.",
       [](Val x, Val target, double margin, int64_t reduction) {
         Val shortfall = hinge(margin - x), pull = where(target != -1, x, 0);
         return reduceLoss(where(target != 1, shortfall, 0) + pull, reduction);
       });
  loss(
      "aten::margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=1) -> "
      "Tensor",
      "The shortfall of `target * (input1 - input2)` from `margin`.",
      [](Val a, Val b, Val target, double margin, int64_t reduction) {
        return reduceLoss(hinge(margin - target * (a - b)), reduction);
      },
      Domain::ToFloating);
  loss("aten::cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=1) -> "
       "Tensor",
       "One minus the cosine where `target` is 1, and its excess over `margin` where `target` is -1.",
       cosineEmbeddingLoss, Domain::ToFloating);
  loss("aten::triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2.0, "
       "float eps=1e-06, bool swap=False, int reduction=1) -> Tensor",
       "By how much `negative` fails to be `margin` farther from `anchor` than `positive` is.", tripletMarginLoss,
       Domain::ToFloating);
}

} // namespace gradus
