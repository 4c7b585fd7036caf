#include "ir/ops/nn/Layers.h"

namespace gradus {
namespace {

/// Each row's score for its label. `labels` has size 1 along `axis`.
Val scoreOfLabel(Val scores, Val labels, int64_t axis) {
  if (labels.dtype() != DType::Long)
    fail(labels, "the labels {0} are {1}, but Long is needed", labels, labels.dtype());
  requireSizes(labels, sizesWith(scores, axis, 1));
  if (scores.size(axis) == 0)
    return full(scores.builder(), labels.sizes(), 0, scores.dtype());
  return gather(scores, labels, axis);
}

/// Each row's value at its label, and 0 at the other classes.
Val placeAtLabel(Val values, Val scores, Val labels, int64_t axis) {
  // In 32 bits the comparison has as many lanes as the values.
  Val classes = convert(indicesAlong(scores, axis), DType::Int);
  return where(classes == convert(labels, DType::Int), values, 0);
}

/// Class scores with their checked labels. All tensors have the rank of the scores.
struct LabelledRows {
  Val scores;
  int64_t axis;
  Val labels;
  Val isCounted;
  OptionalVal classWeights;

  Val call(StringRef function, Val x) const { return x.builder().call(function, {x, labels, axis}); }
  Val weigh(Val losses) const { return classWeights ? losses * call("gradus::pick", allWeights()) : losses; }
  Val allWeights() const { return broadcastTo(*classWeights, scores.sizes()); }

  /// Leaves out the ignored rows. A mean divides by the weight of the others.
  Val reduce(Val losses, int64_t reduction) const {
    Val counted = where(isCounted, losses, 0);
    Reduction kind = reductionOf(scores.builder(), reduction);
    if (kind == Reduction::None)
      return squeeze(counted, {axis});
    Val total = reduceAll(counted, Combine::Add);
    if (kind == Reduction::Sum)
      return total;
    return total / reduceAll(where(isCounted, weigh(fullLike(losses, 1)), 0), Combine::Add);
  }
};

int64_t classAxisOf(Val scores) {
  requireFloating(scores);
  requireRank(scores, 1, MaxRank);
  return scores.rank() > 1;
}

OptionalVal classWeightsOf(Val scores, OptionalVal weight) {
  if (!weight)
    return {};
  int64_t axis = classAxisOf(scores);
  requireSameType(scores, *weight);
  requireSizes(*weight, {scores.size(axis)});
  return alongAxis(widen(*weight), axis, scores.rank());
}

LabelledRows labelRows(Val scores, Val target, OptionalVal weight, std::optional<int64_t> ignored) {
  int64_t axis = classAxisOf(scores);
  if (target.dtype() != DType::Long && target.dtype() != DType::Byte)
    fail(target, "the labels {0} are {1}, but Long is needed", target, target.dtype());
  Dims sizes = scores.sizes();
  Dim classes = sizes[axis];
  sizes.erase(sizes.begin() + axis);
  if (scores.rank() > 1 || target.numel() != 1)
    requireSizes(target, sizes);
  sizes.insert(sizes.begin() + axis, 1);

  Val labels = reshape(convert(target, DType::Long), sizes);
  Val isCounted = ignored ? labels != *ignored : full(scores.builder(), sizes, true, DType::Bool);
  Val isClass = labels >= 0;
  isClass = isClass & (labels < classes);
  labels = check(labels, isClass | ~isCounted, "label {} is out of range " + gradus::format("[0, {0})", classes));
  OptionalVal classWeights = classWeightsOf(scores, weight);
  return {widen(scores), axis, labels, isCounted, classWeights};
}

Val nllLoss(Val scores, Val target, OptionalVal weight, int64_t reduction, int64_t ignored) {
  LabelledRows rows = labelRows(scores, target, weight, ignored);
  return convert(rows.reduce(rows.weigh(-rows.call("gradus::pick", rows.scores)), reduction), scores.dtype());
}

Val crossEntropyOfProbabilities(Val scores, Val target, OptionalVal weight, int64_t reduction, double smoothing) {
  int64_t axis = classAxisOf(scores);
  Val wanted = widen(target);
  if (smoothing > 0)
    wanted = wanted * (1 - smoothing) + smoothing / static_cast<double>(scores.extent(axis));
  if (OptionalVal classWeights = classWeightsOf(scores, weight))
    wanted = wanted * *classWeights;
  Val terms = scores.builder().call("gradus::log_softmax", {widen(scores), axis}) * wanted;
  return convert(reduceLoss(-squeeze(sum(terms, {axis}), {axis}), reduction), resultType({scores, target}));
}

Val crossEntropy(Val scores, Val target, OptionalVal weight, int64_t reduction, int64_t ignored, double smoothing) {
  if (smoothing > 1)
    fail(scores, "label_smoothing is {0}, but must be in [0, 1]", Scalar(smoothing));
  if (target.rank() == scores.rank() && isFloating(target.dtype())) {
    requireSizes(target, scores.sizes());
    if (ignored >= 0)
      fail(target, "ignore_index needs labels, but {0} holds probabilities", target);
    return crossEntropyOfProbabilities(scores, target, weight, reduction, smoothing);
  }
  LabelledRows rows = labelRows(scores, target, weight, ignored);
  if (!(smoothing > 0))
    return convert(rows.reduce(rows.weigh(rows.call("gradus::cross_entropy", rows.scores)), reduction), scores.dtype());
  Val surprises = -scores.builder().call("gradus::log_softmax", {rows.scores, rows.axis});
  if (rows.classWeights)
    surprises = surprises * *rows.classWeights;
  Val sharp = rows.call("gradus::pick", surprises) * (1 - smoothing);
  return convert(rows.reduce(sharp + meanOver(surprises, {rows.axis}) * smoothing, reduction), scores.dtype());
}

Val multiMarginLoss(Val input, Val target, int64_t power, double margin, OptionalVal weight, int64_t reduction) {
  requireRank(input, 0, 2);
  if (power != 1 && power != 2)
    fail(input, "p is {0}, but must be 1 or 2", power);
  Val scores = withRank(input, 2);
  LabelledRows rows = labelRows(scores, formulas::withAxis(target), weight, {});
  Val gaps = rows.scores - rows.call("gradus::pick", rows.scores) + margin;
  Val isLabel = indicesAlong(scores, 1) == rows.labels;
  gaps = where(isLabel | (gaps <= 0), 0, gaps);
  Val losses = rows.weigh(meanOver(power == 2 ? gaps * gaps : gaps, {1}));
  return convert(reduceLoss(reshape(losses, target.sizes()), reduction), input.dtype());
}

} // namespace

void defineClassLosses(OpSet &ops) {
  ops.function("gradus::pick(Tensor scores, Tensor labels, *, int axis) -> Tensor")
      .doc("Each row's score for its label. The gradient is elementwise, where that of `gather` is a scatter.")
      .body([](Val scores, Val labels, Axis axis) { return scoreOfLabel(scores, labels, axis); })
      .grad("scores",
            [](Val g, Val, Val scores, Val labels, int64_t axis) { return placeAtLabel(g, scores, labels, axis); });
  ops.function("gradus::cross_entropy(Tensor scores, Tensor labels, *, int axis) -> Tensor")
      .doc("Minus each row's `log_softmax` at its label.")
      .body([](Val scores, Val labels, Axis axis) {
        SoftmaxTerms terms = softmaxTerms(scores, axis);
        Val shifted = scoreOfLabel(scores, labels, axis) - terms.greatest;
        return log(terms.total) - shifted;
      })
      .grad("scores", [](Val g, Val, Val scores, Val labels, int64_t axis) {
        SoftmaxTerms terms = softmaxTerms(scores, axis);
        Val spread = terms.exponentials * (g / terms.total);
        return spread - placeAtLabel(g, scores, labels, axis);
      });

  ops.composite("aten::cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
                "SymInt ignore_index=-100, float label_smoothing=0.0) -> Tensor")
      .doc("The cross entropy of the softmax of `self` with labels, or with probabilities.")
      .autocast(Autocast::Loss)
      .body(crossEntropy);
  auto nll = [&](StringRef name, int64_t lowestRank, int64_t highestRank) {
    ops.composite(gradus::format("aten::{0}(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
                                 "SymInt ignore_index=-100) -> Tensor",
                                 name))
        .doc("Minus each row's log-probability at its label.")
        .autocast(Autocast::Loss)
        .body([=](Val scores, Val target, OptionalVal weight, int64_t reduction, int64_t ignored) {
          requireRank(scores, lowestRank, highestRank);
          return nllLoss(scores, target, weight, reduction, ignored);
        })
        .out();
  };
  nll("nll_loss", 1, 2);
  nll("nll_loss2d", 4, 4);
  nll("nll_loss_nd", 1, MaxRank);
  ops.composite("aten::multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, "
                "int reduction=1) -> Tensor")
      .doc("The mean hinge loss of each other class's score against the label's.")
      .autocast(Autocast::Loss)
      .body(multiMarginLoss);
}

} // namespace gradus
