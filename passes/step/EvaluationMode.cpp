#include "passes/step/EvaluationMode.h"

#include "ir/ops/training/Updates.h"
#include "passes/Simplify.h"
#include "passes/step/StepEditor.h"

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
  removeDeadCode(graph.body());
  return Error::success();
}

} // namespace gradus
