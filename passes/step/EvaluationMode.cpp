#include "passes/step/EvaluationMode.h"

#include "ir/ops/training/Updates.h"
#include "passes/Simplify.h"
#include "passes/step/StepEditor.h"

#include "llvm/ADT/StringSet.h"

namespace gradus {

static void setConstant(Node &node, unsigned index, Scalar value) {
  Node &constant = node.parent()->insert("prim::Constant", &node);
  constant.location = node.location;
  constant.scope = node.scope;
  constant.setAttribute("value", value);
  node.setInput(index, constant.addOutput(Type::number(value.dtype())));
}

// PyTorch's schemas name these arguments alike, so that no list of operators is needed.
static void turnOffTraining(Node &node, const Schema &schema) {
  for (auto [index, parameter] : llvm::enumerate(schema.arguments)) {
    if (index >= node.inputs().size())
      return;
    // The statistics come before the flag. A norm that may have none is left to its own flag.
    if (parameter.name == "running_mean" && !node.input(index)->type.is(Type::Kind::Tensor))
      return;
    if (parameter.name == "train" || parameter.name == "training" || parameter.name == "use_input_stats")
      setConstant(node, index, false);
    if (parameter.name == "dropout_p")
      setConstant(node, index, 0.0);
  }
}

Error evaluationMode(Graph &graph) {
  SmallVector<Node *> nodes;
  graph.body().walk([&](Node &node) { nodes.push_back(&node); });
  for (Node *node : nodes) {
    if (node->subgraph) {
      // A clone shares its subgraphs with the original.
      node->subgraph = node->subgraph->clone();
      if (Error failure = evaluationMode(*node->subgraph))
        return failure;
    }
    if (const Operator *op = node->kind().starts_with("aten::") ? operatorFor(*node) : nullptr)
      turnOffTraining(*node, op->schema);
  }
  return Error::success();
}

Error requireEvaluable(const Graph &graph) {
  auto isStepCounter = [](const Value *input) { return input->name == StepCounterName; };
  if (llvm::none_of(graph.body().inputs(), isStepCounter))
    return Error::success();
  llvm::StringSet<> written;
  for (const Node *write : nodesOfKind(graph, WriteKind))
    written.insert(write->input(0)->name);
  std::unique_ptr<Graph> forward = graph.clone();
  if (Error failure = dropWrites(*forward))
    return failure;
  for (const Value *input : forward->body().inputs()) {
    bool isIgnoredStatistic = isFloating(input->type.dtype()) && written.contains(input->name) && input->uses().empty();
    if (isIgnoredStatistic || input->name == SeedName)
      return errorAt(graph.body().terminator().location,
                     "this step {0}, and cannot be put in evaluation mode: give the model's graph as --valid-graph",
                     isIgnoredStatistic ? "keeps running statistics in " + input->name : "draws random numbers");
  }
  return Error::success();
}

Error dropWrites(Graph &graph) {
  for (Node *report : nodesOfKind(graph, ReportMarker)) {
    if (!isReservedReport(report->stringAttribute("name")))
      continue;
    ArrayRef<Value *> results = graph.body().results();
    for (size_t index = results.size(); index-- > 1;)
      if (results[index] == report->input(0)) {
        graph.body().terminator().removeInput(index);
        break;
      }
    report->erase();
  }
  for (StringRef kind : {WriteKind, InitialValueMarker, InitialCopyMarker})
    for (Node *node : nodesOfKind(graph, kind))
      node->erase();
  Block &body = graph.body();
  removeDeadCode(body);
  for (size_t index = body.inputs().size(); index--;)
    if (body.inputs()[index]->uses().empty() && StringRef(body.inputs()[index]->name).starts_with(StatePrefix))
      body.removeInput(index);
  return Error::success();
}

} // namespace gradus
