#include "passes/step/Accumulate.h"

#include "ir/ops/training/Updates.h"
#include "passes/step/OptimizerNames.h"
#include "passes/step/RowSparse.h"
#include "passes/step/StepEditor.h"

namespace gradus {

static Val addTo(Val sum, Val gradient) {
  std::optional<RowSparse> sparse = RowSparse::of(gradient);
  return sparse ? scatterRows(sum, sparse->rows, sparse->values) : sum + widen(gradient);
}

Error accumulateGradients(Graph &graph, int64_t count, MicroBatch position) {
  if (count == 1)
    return Error::success();
  return editStep(graph, [&](StepEditor &step) {
    Builder &builder = step.builder;
    Val index = step.counter(MicroBatchName);
    Val isLast = step.early([&] {
      return position == MicroBatch::Any ? index >= count - 1
                                         : builder.constant(position == MicroBatch::Last, DType::Bool);
    });
    auto keepUntilLast = [&](Val state, Val value) { step.store(state, choose(isLast, fullLike(state, 0), value)); };
    keepUntilLast(index, index + 1);
    builder.apply(EndsStepMarker, {isLast});
    step.scaleSeed(step.early([&] { return builder.constant(1.0 / count, DType::Double); }));

    for (Gradient gradient : step.takeGradients()) {
      Val sum = step.stateLike(GradientSumPrefix.str() + gradient.name(), gradient.parameter);
      gradient.value = addTo(sum, gradient.value);
      keepUntilLast(sum, gradient.value);
      if (!isAlways(gradient.reached)) {
        Val before = step.state(ReachedPrefix.str() + gradient.name(), Type::tensor(DType::Bool, {}), false);
        gradient.reached = before | gradient.reached;
        keepUntilLast(before, gradient.reached);
      }
      step.addGradient(gradient);
    }
  });
}

} // namespace gradus
