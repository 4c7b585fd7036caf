#include "passes/step/FuseSgd.h"

#include "passes/step/RowSparse.h"
#include "passes/step/StepEditor.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus {
namespace {

bool isSame(Val a, Val b) { return a.value() == b.value(); }

/// Looks through what changes no value.
Val plain(Val x) {
  while (x.primitive() == Primitive::Copy || (x.value()->node() && x.value()->node()->kind() == "gradus::detach"))
    x = x.input(0);
  return x;
}

std::optional<double> constantOf(Val x) {
  std::optional<Tensor> tensor = x.evaluate();
  return tensor ? std::optional(tensor->get(0).toDouble()) : std::nullopt;
}

/// `tensor`, times at most one scalar, perhaps negated.
struct Term {
  Val tensor;
  Val factor; ///< Null for 1.
  bool isNegated = false;

  static Term of(Val x) {
    Term term{plain(x), {}};
    while (term.peel())
      term.tensor = plain(term.tensor);
    return term;
  }

  /// The whole factor, if it is a constant.
  std::optional<double> constant() const {
    std::optional<double> value = factor ? constantOf(factor) : 1.0;
    return value && isNegated ? -*value : value;
  }

  /// Whether the factor is negative, as far as its form shows.
  bool isNegative() const {
    if (std::optional<double> value = constant())
      return *value < 0;
    Val x = factor;
    while (x.primitive() == Primitive::Convert || x.primitive() == Primitive::Reshape)
      x = x.input(0);
    return isNegated != (x.primitive() == Primitive::Neg);
  }

  /// The negated factor.
  Val rate() const {
    if (std::optional<double> value = constant())
      return tensor.builder().constant(-*value, tensor.dtype());
    Val scalar = reshape(factor, {});
    if (isNegated)
      return scalar;
    return scalar.primitive() == Primitive::Neg ? scalar.input(0) : -scalar;
  }

private:
  bool peel() {
    if (tensor.primitive() == Primitive::Neg) {
      tensor = tensor.input(0);
      isNegated = !isNegated;
      return true;
    }
    if (tensor.primitive() != Primitive::Mul)
      return false;
    // Where the parameter has one element, either side could be the scalar: a constant is the likelier.
    unsigned likelier = broadcastElement(tensor.input(0)) && constantOf(broadcastElement(tensor.input(0))) ? 0 : 1;
    for (unsigned side : {likelier, 1 - likelier}) {
      Val scalar = broadcastElement(tensor.input(side));
      if (!scalar)
        continue;
      std::optional<double> value = constantOf(scalar);
      if (value && std::abs(*value) == 1)
        isNegated ^= *value < 0;
      else if (factor)
        return false;
      else
        factor = scalar;
      tensor = tensor.input(1 - side);
      return true;
    }
    return false;
  }
};

/// `factor * base + rest`, for a constant factor.
struct Sum {
  double factor;
  Val rest;
  bool subtracts;
};

/// Splits a sum or a difference whose one side is a constant multiple of a value that `isBase` accepts.
std::optional<Sum> splitSum(Val x, function_ref<bool(Val)> isBase) {
  x = plain(x);
  bool subtracts = x.primitive() == Primitive::Sub;
  if (!subtracts && x.primitive() != Primitive::Add)
    return std::nullopt;
  for (unsigned side = 0; side < (subtracts ? 1 : 2); ++side) {
    Term term = Term::of(x.input(side));
    if (term.constant() && isBase(term.tensor))
      return Sum{*term.constant(), x.input(1 - side), subtracts};
  }
  return std::nullopt;
}

/// Looks through a factor of 1, which `alpha` leaves.
Val unscaled(Val x) {
  Term term = Term::of(x);
  return term.constant() == 1.0 ? term.tensor : x;
}

/// A gradient and its weight decay.
std::pair<Val, double> splitDecay(Val direction, Val parameter) {
  std::optional<Sum> sum = splitSum(direction, [&](Val x) { return isSame(x, parameter); });
  return sum && !sum->subtracts ? std::pair(unscaled(sum->rest), sum->factor) : std::pair(direction, 0.0);
}

class SgdFuser {
public:
  explicit SgdFuser(StepEditor &step) : step(step), builder(step.builder) {}

  void fuse(Val parameter) {
    Val next = candidate(parameter);
    if (!next.value()->node() || !isFloating(parameter.dtype()) || isLowPrecision(parameter.dtype()))
      return;
    std::optional<std::pair<Val, Val>> velocityWrite;
    Val fused;
    {
      llvm::SaveAndRestore restore(builder.cursor);
      builder.moveBefore(*next.value()->node());
      fused = next.primitive() == Primitive::Scatter ? fuseSparse(parameter, next)
                                                     : fuseDense(parameter, next, velocityWrite);
    }
    if (!fused)
      return;
    next.value()->replaceAllUsesWith(fused.value());
    replaceCandidate(parameter, fused);
    if (velocityWrite)
      replaceCandidate(velocityWrite->first, velocityWrite->second);
  }

private:
  static bool isPredicated(Val stored, Val input) {
    return stored.primitive() == Primitive::Select && isSame(stored.input(2), input);
  }

  /// What an input takes if its update is taken.
  Val candidate(Val input) {
    Val stored = plain(step.stored(input));
    return isPredicated(stored, input) ? plain(stored.input(1)) : stored;
  }

  void replaceCandidate(Val input, Val value) {
    Val stored = plain(step.stored(input));
    if (!isPredicated(stored, input))
      return step.store(input, value);
    step.store(input, isSame(stored.input(1), value) ? stored : where(stored.input(0), value, input));
  }

  Val fuseSparse(Val parameter, Val next) {
    Val rows = scatteredRows(next);
    if (!rows || !isSame(next.input(0), parameter))
      return {};
    Term change = Term::of(next.input(2));
    if (!change.isNegative())
      return {};
    Dims sizes = parameter.sizes();
    sizes[0] = rows.size(0);
    return builder.call("gradus::sparse_sgd",
                        {parameter, rows, broadcastTo(change.tensor, sizes), change.rate(), false});
  }

  Val fuseDense(Val parameter, Val next, std::optional<std::pair<Val, Val>> &velocityWrite) {
    std::optional<Sum> sum = splitSum(next, [&](Val x) { return isSame(x, parameter); });
    if (!sum)
      return {};
    Term change = Term::of(sum->rest);
    change.isNegated ^= sum->subtracts;
    // A running mean has this form too, with the other sign.
    if (!change.isNegative())
      return {};
    if (std::optional<Momentum> found = sum->factor == 1 ? findMomentum(change.tensor, parameter) : std::nullopt) {
      auto [gradient, weightDecay] = splitDecay(found->gradient, parameter);
      Vals results = builder
                         .apply("gradus::momentum_sgd", {parameter, found->velocity, gradient, change.rate(),
                                                         found->momentum, found->nesterov, weightDecay})
                         .vals();
      velocityWrite = {found->velocity, results[1]};
      return results[0];
    }
    // Adam and Adagrad end by subtracting a quotient.
    if (!change.factor && change.tensor.primitive() == Primitive::Div)
      return {};
    auto [gradient, weightDecay] = splitDecay(change.tensor, parameter);
    return builder.call("gradus::sgd", {parameter, gradient, change.rate(), weightDecay, sum->factor});
  }

  struct Momentum {
    Val velocity;
    Val gradient;
    double momentum;
    bool nesterov = false;
  };

  /// Matches `momentum * velocity + gradient`, where that is what the input `velocity` takes.
  std::optional<Momentum> findVelocity(Val next, Val parameter) {
    Val velocity;
    std::optional<Sum> sum = splitSum(next, [&](Val x) {
      velocity = x;
      return !x.value()->node() && !isSame(x, parameter) && isSame(candidate(x), next);
    });
    return sum && !sum->subtracts ? std::optional(Momentum{velocity, unscaled(sum->rest), sum->factor}) : std::nullopt;
  }

  std::optional<Momentum> findMomentum(Val direction, Val parameter) {
    std::optional<Momentum> found = findVelocity(direction, parameter);
    if (found)
      return found;
    std::optional<Sum> sum =
        splitSum(direction, [&](Val x) { return (found = findVelocity(x, parameter)).has_value(); });
    if (!sum || sum->subtracts || sum->factor != found->momentum || !isSame(unscaled(sum->rest), found->gradient))
      return std::nullopt;
    found->nesterov = true;
    return found;
  }

  StepEditor &step;
  Builder &builder;
};

} // namespace

Error fuseSgd(Graph &graph) {
  return editStep(graph, [](StepEditor &step) {
    SgdFuser fuser(step);
    for (Val input : step.written()) {
      StringRef name = input.value()->name;
      if (!name.starts_with(StatePrefix) || name.starts_with(MasterPrefix))
        fuser.fuse(input);
    }
  });
}

} // namespace gradus
