#include "passes/step/RandomKey.h"

#include "ir/ops/Random.h"
#include "passes/step/StepEditor.h"

namespace gradus {

static Error replaceKey(Graph &graph, function_ref<Val(StepEditor &)> makeKey) {
  return editStep(graph, [&](StepEditor &step) {
    Val key = step.input(RandomKeyName);
    if (!key)
      return;
    step.builder.cursor.scope = {};
    key.value()->replaceAllUsesWith(makeKey(step).value());
    graph.body().removeInput(key.value()->index());
  });
}

Error deriveRandomKey(Graph &graph, int64_t seed) {
  return replaceKey(graph, [&](StepEditor &step) {
    Val start = step.state(SeedName, Type::tensor(DType::Long, {}), seed);
    Val count = step.stepCounter();
    Val microBatch = step.input(MicroBatchName);
    return step.early([&] {
      Val key = mixKey(mixKey(start, 1), count);
      return microBatch ? mixKey(key, microBatch) : key;
    });
  });
}

Error fixRandomKey(Graph &graph, int64_t seed) {
  return replaceKey(graph, [&](StepEditor &step) {
    return step.early([&] { return mixKey(step.builder.constant(seed, DType::Long), 2); });
  });
}

} // namespace gradus
