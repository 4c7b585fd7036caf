#include "passes/step/Hogwild.h"

#include "passes/step/StepEditor.h"

namespace gradus {

static std::string originOf(StringRef counter) { return ("gradus.origin." + counter).str(); }

/// Where the chain of atomic ticks that ends in `value` starts, and its length.
static std::pair<const Value *, int64_t> tickChain(const Value *value) {
  int64_t ticks = 0;
  for (; value->node() && value->node()->kind() == "gradus::atomic_tick"; value = value->node()->input(0))
    ++ticks;
  return {value, ticks};
}

Error feedStepCounter(Graph &graph) {
  return editStep(graph, [&](StepEditor &step) {
    if (Val count = step.input(StepCounterName)) {
      step.store(count, count);
      for (Node *declaration : nodesOfKind(graph, InitialValueMarker))
        if (declaration->input(0) == count.value())
          declaration->erase();
    }

    int64_t unexplained = 0;
    graph.body().walk([&](Node &node) { unexplained += node.kind() == "gradus::atomic_tick"; });
    for (Val counter : step.written()) {
      const Value *start = nullptr;
      int64_t ticks = 0;
      std::tie(start, ticks) = tickChain(step.stored(counter).value());
      if (start != counter.value())
        continue;
      unexplained -= ticks;
      SmallVector<Use> uses(counter.value()->uses());
      Val origin = step.stateFrom(originOf(counter.value()->name), counter, DType::Long);
      Val count = step.addInput(StepCounterName, Type::tensor(DType::Long, {}));
      Val current = step.early([&] { return origin + count * ticks; });
      for (const Use &use : uses)
        if (use.user->primitive() != Primitive::Write || use.index != 0)
          use.user->setInput(use.index, current.value());
    }
    if (unexplained != 0)
      fail(step.builder, "under --hogwild, gradus::atomic_iter_ must run on every step, on an input that nothing else "
                         "changes");
  });
}

Tensor SharedCounter::valueAfter(int64_t steps, const Tensor &originValue) const {
  return Tensor::full(DType::Long, originValue.sizes(), originValue.get(0).toInt() + steps * ticksPerStep);
}

std::vector<SharedCounter> sharedCounters(const Graph &graph) {
  std::vector<SharedCounter> counters;
  for (const Node *write : nodesOfKind(graph, WriteKind))
    if (int64_t ticks = tickChain(write->input(1)).second)
      counters.push_back({write->input(0)->name, originOf(write->input(0)->name), ticks});
  return counters;
}

} // namespace gradus
