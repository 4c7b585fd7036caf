#include "passes/step/Optimizer.h"

#include "ir/ops/training/Updates.h"
#include "passes/step/NamePattern.h"
#include "passes/step/OptimizerNames.h"
#include "passes/step/RowSparse.h"
#include "passes/step/Schedule.h"
#include "passes/step/StepEditor.h"

#include <map>

namespace gradus {
namespace {

using Kind = OptimizerOptions::Kind;

/// The update of one parameter.
struct Update : Gradient {
  double baseRate = 0;
  double weightDecay = 0;
  /// If set, it stands for `value`.
  std::optional<RowSparse> sparse;
  /// Whether the update is taken in this run.
  Val isTaken;
  /// The parameter or its master, as the forward pass leaves it.
  Val weights;
};

class Optimizer {
public:
  Optimizer(StepEditor &step, const OptimizerOptions &options)
      : step(step), options(options), stepCount(step.stepCounter()),
        isTaken(both(step.endsStep(), step.condition(UpdateIfMarker))),
        factor(step.early([&] { return scheduleFactor(options.schedule, stepCount); })) {}

  void run(const Bindings &bindings) {
    std::vector<Update> updates = plan(bindings);
    if (options.maxGradientNorm)
      clip(updates, *options.maxGradientNorm);
    for (Update &update : updates)
      apply(update);
    step.report(RateReport, scheduled(options.baseRate()));
  }

private:
  std::vector<Update> plan(const Bindings &bindings) {
    std::vector<Update> updates;
    for (const Gradient &gradient : step.takeGradients())
      updates.push_back({gradient, options.baseRate(), options.baseWeightDecay()});
    for (const ParameterGroup &group : options.groups) {
      NamePattern pattern(group.glob, "--param-group", bindings);
      for (Update &update : updates)
        if (pattern.matches(update.name())) {
          update.baseRate = group.learningRate.value_or(update.baseRate);
          update.weightDecay = group.weightDecay.value_or(update.weightDecay);
        }
    }
    bool restsWithoutGradient = options.kind == Kind::Adagrad || (options.kind == Kind::Sgd && options.momentum == 0);
    for (Update &update : updates) {
      update.isTaken = both(isTaken, update.reached);
      if (restsWithoutGradient && update.weightDecay == 0)
        update.sparse = RowSparse::of(update.value);
      if (update.sparse && (options.kind == Kind::Adagrad || options.maxGradientNorm))
        update.sparse = update.sparse->merged();
      update.value = widen(update.value);
    }
    return updates;
  }

  static Val &valuesOf(Update &update) { return update.sparse ? update.sparse->values : update.value; }

  void clip(std::vector<Update> &updates, double maxNorm) {
    Val squares;
    for (Update &update : updates) {
      Val part = reduceAll(valuesOf(update) * valuesOf(update), Combine::Add);
      squares = squares ? squares + part : part;
    }
    Val shrink = min(maxNorm / (sqrt(squares) + 1e-6), 1);
    for (Update &update : updates)
      valuesOf(update) = valuesOf(update) * convert(shrink, valuesOf(update).dtype());
  }

  void apply(Update &update) {
    Val parameter = update.parameter;
    update.weights = step.stored(parameter);
    Val master;
    if (isLowPrecision(parameter.dtype())) {
      master = step.stateFrom(MasterPrefix.str() + update.name(), parameter, DType::Float);
      bool isWritten = update.weights.value() != parameter.value();
      update.weights = isWritten ? where(update.weights == parameter, master, widen(update.weights)) : master;
    }
    Val next = update.sparse ? stepRows(update) : choose(update.isTaken, stepDense(update), update.weights);
    if (isAlways(update.isTaken, false))
      next = update.weights;
    step.store(master ? master : parameter, next);
    if (master && !isAlways(update.isTaken, false))
      step.store(parameter, update.sparse ? refreshRows(step.stored(parameter), next, update.sparse->rows)
                                          : convert(next, parameter.dtype()));
  }

  Val stepDense(const Update &update) {
    // New moments that wait for the decision join the update's kernel. Else they would first go to memory.
    bool waits = maySkip && (options.kind != Kind::Sgd || options.momentum != 0);
    Val value = waits ? choose(update.isTaken, update.value, fullLike(update.value, 0)) : update.value;
    Val gradient = withWeightDecay(value, update.weights, options.kind == Kind::AdamW ? 0 : update.weightDecay);
    if (options.kind == Kind::Sgd)
      return options.momentum == 0 ? descend(update.weights, gradient, rate(update)) : momentum(update, gradient);
    return options.kind == Kind::Adagrad ? adagrad(update, gradient) : adam(update, gradient);
  }

  Val momentum(const Update &update, Val gradient) {
    Val velocity = moment(MomentumPrefix, update);
    // The first update sets the velocity to the gradient. It starts at zero, so only the dampening must wait.
    if (options.dampening != 0) {
      Val count = updatesTaken(update);
      gradient = gradient * scalar("dampening", update, count,
                                   [&] { return 1 - convert(count != 0, DType::Double) * options.dampening; });
    }
    MomentumStep next =
        descendWithMomentum(update.weights, velocity, gradient, rate(update), options.momentum, options.nesterov);
    keep(update, velocity, next.velocity);
    return next.parameter;
  }

  Val adagrad(const Update &update, Val gradient) {
    Val squares = moment(SquareSumPrefix, update);
    Val total = keep(update, squares, squares + gradient * gradient);
    Val change = gradient * rate(update);
    return update.weights - change / (sqrt(total) + options.effectiveEpsilon());
  }

  // Both bias corrections move into scalars: with c = sqrt(1 - beta2^t), m / (sqrt(v) / c + eps) = c m / (sqrt(v) + c
  // eps).
  Val adam(const Update &update, Val gradient) {
    Val mean = moment(MeanPrefix, update), square = moment(MeanSquarePrefix, update);
    Val nextMean = keep(update, mean, mean + (gradient - mean) * (1 - options.beta1));
    Val kept = square * options.beta2;
    Val nextSquare = keep(update, square, kept + gradient * (1 - options.beta2) * gradient);

    Val count = updatesTaken(update);
    auto correction = [&](double beta) { return 1 - pow(beta, convert(count + 1, DType::Double)); };
    auto root = [&] { return sqrt(correction(options.beta2)); };
    Val stepSize = scalar("step size", update, count, [&] {
      Val size = scheduled(update.baseRate);
      size = size * root();
      return size / correction(options.beta1);
    });
    Val epsilon = scalar("epsilon", update, count, [&] { return root() * options.effectiveEpsilon(); });
    Val weights = update.weights;
    if (options.kind == Kind::AdamW && update.weightDecay != 0)
      weights =
          weights * scalar("decay", update, {}, [&] { return 1 - scheduled(update.baseRate, update.weightDecay); });
    Val change = nextMean * stepSize;
    return weights - change / (sqrt(nextSquare) + epsilon);
  }

  /// A skipped update adds zeros, since a `select` would touch every row.
  Val stepRows(const Update &update) {
    auto [rows, values] = *update.sparse;
    Val zeros = fullLike(values, 0);
    if (options.kind == Kind::Adagrad) {
      Val squares = moment(SquareSumPrefix, update);
      Val total = scatterRows(squares, rows, choose(update.isTaken, values * values, zeros));
      step.store(squares, isAlways(update.isTaken, false) ? squares : total);
      values = values / (sqrt(take(total, rows, 0)) + options.effectiveEpsilon());
    }
    return descendRows(update.weights, rows, choose(update.isTaken, values, zeros), rate(update));
  }

  Val moment(StringRef prefix, const Update &update) {
    return step.stateLike(prefix.str() + update.name(), update.parameter);
  }

  Val keep(const Update &update, Val state, Val next) {
    step.store(state, choose(update.isTaken, next, state));
    return next;
  }

  /// Before this run. The parameters that every step reaches share a count, which without skips is the step's.
  Val updatesTaken(const Update &update) {
    bool isShared = isAlways(update.reached);
    if (isShared && !maySkip)
      return stepCount;
    Val count = step.counter(isShared ? SharedUpdatesName.str() : UpdatesPrefix.str() + update.name());
    step.store(count, countIf(update.isTaken, count));
    return count;
  }

  /// A factor that is computed in `Double`, and rounded once. Parameters with the same settings and `count` share it.
  Val scalar(StringRef name, const Update &update, Val count, function_ref<Val()> build) {
    DType dtype = update.weights.dtype();
    Val &known = scalars[{name, count.value(), update.baseRate, update.weightDecay, dtype}];
    if (!known)
      known = step.early([&] { return convert(build().asNumber(false), dtype); });
    return known;
  }

  /// A group's rate in this step, times `multiple`. It keeps its ratio to a rate in the state, unless that began as 0.
  Val scheduled(double groupRate, double multiple = 1) {
    bool isOwn = groupRate != options.baseRate();
    if (!rateInState || (isOwn && options.baseRate() == 0))
      return factor * (groupRate * multiple);
    return factor * ((isOwn ? rateInState / options.baseRate() * groupRate : rateInState) * multiple);
  }

  Val rate(const Update &update) {
    return scalar("rate", update, {}, [&] { return scheduled(update.baseRate); });
  }

  StepEditor &step;
  const OptimizerOptions &options;
  Val stepCount;
  Val isTaken;
  Val factor;
  std::map<std::tuple<StringRef, const Value *, double, double, DType>, Val> scalars;
  Val rateInState =
      options.isRateInState ? step.state(RateName, Type::tensor(DType::Double, {}), options.baseRate()) : Val();
  bool maySkip = !nodesOfKind(step.builder.cursor.block->graph(), UpdateIfMarker).empty();
};

void removeMarkers(Graph &graph) {
  for (Node &node : llvm::make_early_inc_range(graph.body().nodes())) {
    if (node.kind() == LossSeedMarker)
      node.output()->replaceAllUsesWith(node.input(0));
    if (llvm::is_contained({LossSeedMarker, EndsStepMarker, UpdateIfMarker}, node.kind()))
      node.erase();
  }
}

} // namespace

Error applyOptimizer(Graph &graph, const OptimizerOptions &options, const Bindings &bindings) {
  if (options.kind == Kind::None)
    return Error::success();
  return editStep(graph, [&](StepEditor &step) {
    Optimizer(step, options).run(bindings);
    removeMarkers(graph);
  });
}

} // namespace gradus
