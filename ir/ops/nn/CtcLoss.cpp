#include "ir/ops/nn/Layers.h"

// The forward recursion over the states blank, label, blank, ..., blank, unrolled over time. Autodiff gives the rest.

namespace gradus {
namespace {

/// Stands for the logarithm of 0. It is finite, so that differences and gradients are too.
constexpr double Impossible = -1e30;

Val logSumExp(const Vals &terms) {
  Val greatest, total;
  for (Val term : terms)
    greatest = greatest ? max(greatest, term) : term;
  greatest = detach(greatest);
  for (Val term : terms)
    total = total ? total + exp(term - greatest) : exp(term - greatest);
  return log(total) + greatest;
}

/// A column with one length for each sequence, from a tensor or a list.
Val lengthsOf(Builder &builder, const Arg &given, int64_t batch, int64_t longest, StringRef what) {
  Vals parts;
  for (Val part : detail::readArg<Vals>(builder, given, 0))
    parts.push_back(reshape(asIndices(part), {part.numel(), 1}));
  Val lengths = parts.empty() ? Val() : concat(parts, 0);
  if (!lengths || lengths.size(0) != batch)
    fail(builder, "there must be one {0} for each of the {1} sequences", what, batch);
  return checkIndex(lengths, longest + 1, what);
}

/// A row of at most `longest` labels for each sequence, from padded rows or from all labels in one vector.
Val labelRows(Val targets, Val lengths, int64_t longest) {
  // Labels that a mask has picked would leave every size of the recursion to the data.
  bool isPicked = targets.rank() == 1 && !targets.type().isStatic();
  Dim batch = lengths.size(0), width = isPicked ? longest : minimum(targets.size(-1), longest);
  if (targets.rank() == 2) {
    requireEqualAxes(targets, 0, lengths, 0);
    return slice(targets, 1, 0, width);
  }
  Val total = reduceAll(lengths, Combine::Add);
  check(total, total == targets.size(0),
        "the target lengths add up to {}" + gradus::format(", but there are {0} targets", targets.size(0)));
  Val starts = scan(lengths, 0, Combine::Add) - lengths;
  return reshape(take(targets, starts + iota(targets.builder(), width), 0), {batch, width});
}

Val shifted(Val x, int64_t by, Scalar fill) { return slice(pad(x, 1, by, 0, fill), 1, 0, x.size(1)); }

/// Minus the log-likelihood of each sequence, as a column. `states` holds the class that each state emits.
Val negativeLogLikelihood(Val logProbabilities, Val states, Val inputLengths, Val targetLengths) {
  Val emitted = gather(logProbabilities, unsqueeze(states, 0), 2);
  emitted = where(emitted < Impossible, Impossible, emitted);
  Val position = indicesAlong(states, 1), maySkip = states != shifted(states, 2, -1);
  Val alpha = where(position == 0, 0, full(states.builder(), states.sizes(), Impossible, emitted.dtype()));
  for (int64_t time = 0; time < logProbabilities.extent(0); ++time) {
    Val arriving =
        logSumExp({alpha, shifted(alpha, 1, Impossible), where(maySkip, shifted(alpha, 2, Impossible), Impossible)});
    Val next = arriving + elementAt(emitted, 0, time);
    alpha = where(inputLengths > time, next, alpha);
  }
  Val last = targetLengths * 2;
  auto endingAt = [&](Val state) { return reduce(where(position == state, alpha, Impossible), {1}, Combine::Max); };
  return -logSumExp({endingAt(last), endingAt(last - 1)});
}

Val ctcLoss(Val input, Val targets, Arg inputLengthList, Arg targetLengthList, int64_t blank, int64_t reduction,
            bool zeroInfinity) {
  Builder &builder = input.builder();
  requireFloating(input);
  requireRank(input, 2, 3);
  requireRank(targets, 1, 2);
  if (input.rank() == 2)
    targets = withRank(targets, 2);
  Val x = widen(input.rank() == 2 ? unsqueeze(input, 1) : input);
  int64_t steps = x.extent(0), batch = x.extent(1), classes = x.extent(2);
  requireUnrollable(input, steps);
  if (blank < 0 || blank >= classes)
    fail(input, "the blank is {0}, but {1} has {2} classes", blank, input, classes);
  Val inputLengths = lengthsOf(builder, inputLengthList, batch, steps, "input length");
  // `labelRows` checks the lengths of labels that a mask has picked, by their sum.
  int64_t longest = targets.rank() == 1 && !targets.type().isStatic() ? INT32_MAX : targets.extent(-1);
  Val targetLengths = lengthsOf(builder, targetLengthList, batch, longest, "target length");

  Val labels = labelRows(convert(targets, DType::Long), targetLengths, steps);
  labels = checkIndex(where(indicesAlong(labels, 1) < targetLengths, labels, blank), classes, "label");
  Val states = embed(labels, 1, 1, labels.size(1) * 2 + 1, 2, blank);
  Val losses = negativeLogLikelihood(x, states, inputLengths, targetLengths);

  // PyTorch's gradient has this term, worth 0, which cancels in the log_softmax that must come before.
  Val isRead = indicesAlong(x, 0) < unsqueeze(inputLengths, 0);
  Val mass = squeeze(sum(exp(where(isRead, x, Impossible)), {0, 2}), {0});
  losses = losses + (mass - detach(mass));
  Scalar ifImpossible = zeroInfinity ? Scalar(0) : Scalar::highest(x.dtype());
  losses = where(losses > -Impossible / 2, ifImpossible, losses);

  if (reductionOf(builder, reduction) == Reduction::Mean)
    losses = losses / max(targetLengths, 1);
  return convert(reduceLoss(reshape(losses, input.rank() == 2 ? Dims() : Dims{batch}), reduction), input.dtype());
}

} // namespace

void defineCtcLoss(OpSet &ops) {
  const char *schema = "aten::ctc_loss.{0}(Tensor log_probs, Tensor targets, {1} input_lengths, {1} target_lengths, "
                       "int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor";
  ops.composite(gradus::format(schema, "IntList", "int[]"))
      .overload(gradus::format(schema, "Tensor", "Tensor"))
      .doc("The loss of connectionist temporal classification, for the results of a `log_softmax`.")
      .autocast(Autocast::Loss)
      .body(ctcLoss);
}

} // namespace gradus
