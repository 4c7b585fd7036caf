#include "interpreter/reference/Profiler.h"

#include "ir/Evaluate.h"

namespace gradus {

size_t Profiler::add(KernelProfile kernel) {
  profiles.push_back(std::move(kernel));
  lastRuns.push_back(0);
  return profiles.size() - 1;
}

Walker::Runner Profiler::timedReference(const Node &node, bool isFallback) {
  if (node.primitive() >= Primitive::Write || node.primitive() == Primitive::Constant)
    return {};
  size_t kernel =
      add({.name = node.kind().str(), .location = node.location, .scope = node.scope, .isFallback = isFallback});
  return [this, &node, kernel, values = node.capturedValues()](auto captured, auto outputs) {
    SmallVector<Tensor, 3> operands;
    for (Value *input : node.inputs())
      operands.push_back(captured[llvm::find(values, input) - values.begin()]);
    Timer timer(this, kernel);
    outputs[0] = evaluate(node, operands);
  };
}

void Profiler::beginRun() {
  ++runs;
  runStart = Clock::now();
}

void Profiler::record(size_t kernel, Clock::time_point start) {
  using Seconds = std::chrono::duration<double>;
  double seconds = Seconds(Clock::now() - start).count();
  KernelProfile &profile = profiles[kernel];
  if (std::exchange(lastRuns[kernel], runs) != runs) {
    ++profile.calls;
    profile.lastStart = Seconds(start - runStart).count();
    profile.lastSeconds = 0;
  }
  profile.lastSeconds += seconds;
  profile.seconds += seconds;
}

std::vector<KernelProfile> Profiler::kernels() const {
  std::vector<KernelProfile> ordered = profiles;
  llvm::stable_sort(ordered, [](const KernelProfile &a, const KernelProfile &b) { return a.lastStart < b.lastStart; });
  return ordered;
}

} // namespace gradus
