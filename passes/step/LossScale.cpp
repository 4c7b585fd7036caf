#include "passes/step/LossScale.h"

#include "passes/step/RowSparse.h"
#include "passes/step/StepEditor.h"

namespace gradus {
namespace {

void keepBuffersFinite(StepEditor &step) {
  for (Val buffer : step.written())
    if (isFloating(buffer.dtype()) && !StringRef(buffer.value()->name).starts_with(StatePrefix))
      step.store(buffer, where(isFinite(step.stored(buffer)), step.stored(buffer), buffer));
}

/// `x - x` is 0 or NaN, so that the test is a plain sum, which cannot overflow.
Val areAllFinite(Val x) { return reduceAll(x - x, Combine::Add) == 0; } // NOLINT(misc-redundant-expression)

/// Unscales the gradients. Gives the position in `names` of the first that is not finite, or -1.
Val unscale(StepEditor &step, Val scale, std::vector<std::string> &names) {
  Val inverse = step.early([&] { return convert(1 / convert(scale, DType::Double), DType::Float); });
  std::vector<Gradient> gradients = step.takeGradients();
  Vals finite;
  for (Gradient gradient : gradients) {
    std::optional<RowSparse> sparse = RowSparse::of(gradient.value);
    Val values = sparse ? sparse->values : widen(gradient.value);
    values = values * (values.dtype() == DType::Double ? 1 / convert(scale, DType::Double) : inverse);
    finite.push_back(areAllFinite(values));
    gradient.value = sparse ? RowSparse{sparse->rows, values}.toDense(gradient.parameter.sizes()) : values;
    step.addGradient(gradient);
    names.push_back(gradient.name());
  }

  // The backward pass meets the parameters in the reverse of their first uses.
  llvm::DenseMap<const Value *, int64_t> positions;
  for (auto [position, gradient] : llvm::enumerate(gradients))
    positions[gradient.parameter.value()] = position;
  Val first = step.builder.constant(-1, DType::Long);
  SmallVector<int64_t> order;
  step.builder.cursor.block->walk([&](Node &node) {
    for (const Value *input : node.inputs())
      if (auto found = positions.find(input); found != positions.end()) {
        order.push_back(found->second);
        positions.erase(found);
      }
  });
  for (int64_t position : order)
    first = where(finite[position], first, position);
  return first;
}

void adaptScale(StepEditor &step, Val scale, Val endsStep, Val isClean, Val isSkipped,
                const LossScaleOptions &options) {
  Val cleanSteps = step.counter("gradus.clean_steps");
  Val isDue = cleanSteps >= options.growthInterval - 1;
  Val wide = convert(scale, DType::Double);
  Val doubled = wide * 2;
  Val grown = where(isDue, doubled, wide + options.increment);
  grown = where(grown <= options.ceiling, grown, wide);
  Val halved = max(wide / 2, options.floor);
  step.store(scale, choose(endsStep, convert(where(isSkipped, halved, grown), DType::Float), scale));
  Val goesOn = isClean & ~isDue;
  step.store(cleanSteps, choose(endsStep, where(goesOn, cleanSteps + 1, 0), cleanSteps));
}

} // namespace

Error scaleLoss(Graph &graph, const LossScaleOptions &options) {
  if (options.kind == LossScaleOptions::Kind::None)
    return Error::success();
  return editStep(graph, [&](StepEditor &step) {
    Builder &builder = step.builder;
    bool isDynamic = options.kind == LossScaleOptions::Kind::Dynamic;
    keepBuffersFinite(step);
    Val scale = isDynamic ? step.state("gradus.loss_scale", Type::tensor(DType::Float, {}), options.initial)
                          : step.early([&] { return builder.constant(options.initial, DType::Float); });
    step.scaleSeed(scale);

    std::vector<std::string> names;
    Val endsStep = step.endsStep();
    Val none = builder.constant(-1, DType::Long);
    Val overflowed = choose(endsStep, unscale(step, scale, names), none);
    Val isSkipped = both(endsStep, overflowed >= 0);
    Val isClean = ~isSkipped;
    builder.apply(UpdateIfMarker, {isClean});

    Val skipped = step.counter("gradus.skipped");
    step.store(skipped, countIf(isSkipped, skipped));
    Val inARow = step.counter("gradus.skips_in_a_row");
    step.store(inARow, choose(endsStep, where(isSkipped, inARow + 1, 0), inARow));
    Val divergence = where(step.stored(inARow) >= MaxSkipsInARow, 0, none);
    std::vector<std::string> causes = {gradus::format("{0} updates in a row were skipped", MaxSkipsInARow)};
    if (isDynamic) {
      adaptScale(step, scale, endsStep, isClean, isSkipped, options);
      divergence = where(both(isSkipped, scale <= options.floor), 1, divergence);
      causes.push_back(gradus::format("gradients are not finite even with the loss scale at its floor of {0}",
                                      Scalar(options.floor)));
    }

    step.report(ScaleReport, scale);
    step.report(SkippedReport, step.stored(skipped));
    step.report(OverflowReport, overflowed, names);
    step.report(DivergenceReport, divergence, causes);
  });
}

} // namespace gradus
