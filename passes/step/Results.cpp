#include "passes/step/Results.h"

#include "passes/step/StepEditor.h"

#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace gradus {

Error selectLoss(Graph &graph, StringRef name) {
  if (name.empty())
    return Error::success();
  Value *exact = nullptr, *partial = nullptr;
  for (Node &node : graph.body().nodes())
    for (Value *output : node.outputs()) {
      if (output->name == name)
        exact = output;
      bool isComputed = output->type.is(Type::Kind::Tensor) && node.kind() != "prim::Constant";
      if (isComputed && (StringRef(output->name).contains(name) || node.scope.contains(name)))
        partial = output;
    }
  Node &terminator = graph.body().terminator();
  if (!exact && !partial)
    return errorAt(terminator.location,
                   "--loss-name={0}: no tensor of the graph's top block has that in its name or its scope", name);
  SmallVector<Value *> results = {exact ? exact : partial};
  llvm::append_range(results, terminator.inputs());
  terminator.setInputs(results);
  return Error::success();
}

static bool hasOneElement(const Value *value) { return value->type.isStatic() && product(value->type.sizes()) == 1; }

/// `accuracy` for `%accuracy.3`, and nothing for `%12`.
static StringRef withoutNumber(StringRef name) {
  auto isNumber = [](StringRef text) { return llvm::all_of(text, llvm::isDigit); };
  auto [stem, suffix] = name.rsplit('.');
  name = isNumber(suffix) ? stem : name;
  return isNumber(name) ? StringRef() : name;
}

Error reportResults(Graph &graph, bool isLossAdded) {
  return editStep(graph, [&](StepEditor &step) {
    Node &terminator = graph.body().terminator();
    SmallVector<Value *> results(terminator.inputs());
    if (results.empty())
      fail(step.builder, "the graph returns nothing, but its first result must be the loss");
    Val loss = step.builder[results.front()];
    if (!hasOneElement(loss.value()) || !isFloating(loss.dtype()))
      fail(loss, "the loss must be one floating number, but it is {0}; reduce it, or pick another value by --loss-name",
           loss.type());

    terminator.setInputs({loss.value()});
    llvm::SmallPtrSet<const Value *, 8> kept = {loss.value()};
    llvm::StringSet<> names = {"loss"};
    for (Node *report : nodesOfKind(graph, ReportMarker)) {
      kept.insert(report->input(0));
      names.insert(report->stringAttribute("name"));
      terminator.addInput(report->input(0));
    }
    for (auto [position, result] : llvm::enumerate(results)) {
      if (!hasOneElement(result) || !kept.insert(result).second)
        continue;
      StringRef name = withoutNumber(result->name);
      bool isFree = !name.empty() && !isReservedReport(name) && names.insert(name).second;
      step.report(isFree ? name.str() : gradus::format("output.{0}", position - isLossAdded), step.builder[result]);
    }
  });
}

} // namespace gradus
