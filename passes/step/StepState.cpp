#include "passes/step/StepState.h"

#include "ir/Pages.h"
#include "passes/step/StepEditor.h"

#include <cmath>
#include <cstdlib>

namespace gradus {

static Tensor untouchedZeros(const Type &type) {
  // Reading huge pages of zeros takes a fault for each 2 MiB, and no memory.
  constexpr int64_t MinPagedBytes = 256 << 10;
  if (int64_t bytes = product(type.sizes()) * byteSize(type.dtype()); bytes >= MinPagedBytes) {
    std::shared_ptr<std::byte> pages = allocatePages(bytes, /*isWritten=*/false);
    return {type.dtype(), type.sizes(), pages.get(), pages};
  }
  void *memory = std::calloc(std::max<int64_t>(product(type.sizes()), 1), byteSize(type.dtype()));
  if (!memory)
    throw std::bad_alloc();
  return {type.dtype(), type.sizes(), static_cast<std::byte *>(memory), std::shared_ptr<void>(memory, std::free)};
}

Tensor StateTensor::initialValue(function_ref<Tensor(StringRef)> lookUp) const {
  if (copyOf.empty())
    return fill == Scalar(0) ? untouchedZeros(type) : Tensor::full(type.dtype(), type.sizes(), fill);
  Tensor source = lookUp(copyOf);
  if (!source)
    return {};
  Tensor copy(type.dtype(), source.sizes());
  for (int64_t i = 0, count = source.numel(); i < count; ++i)
    copy.set(i, source.get(i));
  return copy;
}

Expected<std::vector<StateTensor>> declaredState(const Graph &graph) {
  std::vector<StateTensor> state;
  for (const Node &node : graph.body().nodes()) {
    bool isCopy = node.kind() == InitialCopyMarker;
    if (!isCopy && node.kind() != InitialValueMarker)
      continue;
    if (node.inputs().size() != (isCopy ? 2 : 1) || llvm::any_of(node.inputs(), [](Value *x) { return x->node(); }))
      return errorAt(node.location, "{0} takes {1} of the graph", node.kind(), isCopy ? "two inputs" : "one input");
    const Value &input = *node.input(0);
    if (!input.type.isStatic() || !checkedProduct(input.type.sizes()))
      return errorAt(node.location, "{0}: %{1} must declare its element type and sizes, but is {2}", node.kind(),
                     input.name, input.type);
    const Literal *fill = node.attribute("fill");
    if (!isCopy && !(fill && fill->scalar()))
      return errorAt(node.location, "{0} needs a number as its attribute `fill`", node.kind());
    state.push_back({input.name, input.type.plain(), isCopy ? 0 : *fill->scalar(), isCopy ? node.input(1)->name : ""});
  }
  return state;
}

Expected<StepResults> StepResults::of(const Graph &graph) {
  StepResults layout;
  ArrayRef<Value *> results = graph.body().results();
  for (const Node *node : nodesOfKind(graph, ReportMarker)) {
    const auto *found = llvm::find(results, node->input(0));
    if (found == results.end() || !(*found)->type.isStatic() || product((*found)->type.sizes()) != 1)
      return errorAt(node->location, "gradus::report: the value must be a result of the graph, with one element");
    std::string name = node->stringAttribute("name").str();
    unsigned position = found - results.begin();
    if (!isReservedReport(name)) {
      layout.others.push_back({name, position});
      continue;
    }
    Reported &reported = layout.reserved[name];
    reported.position = position;
    if (const Literal *labels = node->attribute("labels"); labels && labels->sequence())
      for (const Literal &label : labels->sequence()->items)
        reported.labels.push_back(label.string() ? *label.string() : "");
  }
  return layout;
}

const StepResults::Metric *StepResults::findMetric(StringRef name) const {
  auto found = llvm::find_if(others, [&](const Metric &metric) { return metric.name == name; });
  return found == others.end() ? nullptr : &*found;
}

StepReport StepResults::read(ArrayRef<Tensor> results) const {
  auto number = [&](StringRef name) -> std::optional<Scalar> {
    auto found = reserved.find(name);
    return found == reserved.end() ? std::nullopt : std::optional(results[found->second.position].get(0));
  };
  auto label = [&](StringRef name) -> StringRef {
    int64_t index = number(name).value_or(-1).toInt();
    if (index < 0)
      return {};
    const std::vector<std::string> &labels = reserved.find(name)->second.labels;
    return index < labels.size() ? StringRef(labels[index]) : StringRef();
  };

  StepReport report;
  report.loss = results.front().get(0).toDouble();
  if (std::optional<Scalar> rate = number(RateReport))
    report.learningRate = rate->toDouble();
  std::optional<Scalar> scale = number(ScaleReport);
  report.lossScale = scale.value_or(1).toDouble();
  report.skipped = number(SkippedReport).value_or(0).toInt();
  report.overflowed = label(OverflowReport);
  report.divergence = label(DivergenceReport);
  if (!report.divergence.empty() && !report.overflowed.empty())
    report.divergence += gradus::format("; the gradient of {0} overflowed first", report.overflowed);
  if (!scale && !std::isfinite(report.loss))
    report.divergence = gradus::format("the loss is {0}", Scalar(report.loss));
  return report;
}

} // namespace gradus
