#include "passes/Autodiff.h"

#include "ir/Operator.h"
#include "passes/Decompose.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/autodiff/Backward.h"

#include "llvm/ADT/StringSet.h"

namespace gradus {
namespace {

using namespace differentiation;

Value *lossOf(const Block &body) {
  Location location = body.terminator().location;
  if (body.results().empty())
    throw Diagnostic(location, "the graph has no result to differentiate");
  Value *loss = body.results()[0];
  auto mayBeOne = [](int64_t size) { return size == 1 || size == Dynamic; };
  if (!isFloating(loss->type.dtype()) || !llvm::all_of(loss->type.sizes(), mayBeOne))
    throw Diagnostic(loss->node() ? loss->node()->location : location,
                     gradus::format("the loss must be a floating tensor of one element, but is {0}", loss->type));
  return loss;
}

bool hasOwnGradient(const Operator &op) {
  return op.differentiability != Differentiability::Differentiable || op.jointGradientRule ||
         llvm::any_of(op.gradientRules, [](const Rule<Arg> &rule) { return rule != nullptr; });
}

/// Expands the functions that a gradient passes through and that have no rule. Others stay, for passes that look for
/// them.
void expandWhatHasNoRule(Block &body, const ValueSet &active) {
  llvm::DenseSet<const Node *> passive;
  body.walk([&](Node &node) {
    bool isActive = llvm::any_of(node.outputs(), [&](Value *output) { return active.contains(output); });
    if (!isActive)
      passive.insert(&node);
  });
  auto expand = [&](Builder &builder, Node &node) -> std::optional<Vals> {
    if (passive.contains(&node))
      return std::nullopt;
    if (node.primitive() == Primitive::Kernel)
      return inlineBlock(builder, *node.blocks()[0]);
    return hasOwnGradient(*node.op()) ? std::nullopt : expandFunction(builder, node);
  };
  rewrite(body, {expand});
}

void appendGradients(Block &body, ArrayRef<Value *> parameters, bool boundsTapes) {
  std::vector<Node *> forward, writes;
  for (Node &node : body.nodes())
    (node.primitive() == Primitive::Write ? writes : forward).push_back(&node);

  Builder builder(body);
  Val loss = builder[lossOf(body)];
  builder.cursor.location = loss.value()->node() ? loss.value()->node()->location : body.terminator().location;
  builder.cursor.scope = backwardScope(body.graph(), {});
  Val yes = builder.constant(true, DType::Bool), no = builder.constant(false, DType::Bool);
  Context context{builder, findActiveValues(parameters, loss.value()), yes, no, boundsTapes};
  Backward backward(context);
  Val seed = builder.call(LossSeedMarker, {builder.constant(1, computeType(loss.dtype()))});
  backward.add(loss.value(), {convert(seed, loss.dtype()), yes});
  backward.sweep(forward);
  SmallVector<Gradient> gradients;
  for (Value *parameter : parameters)
    gradients.push_back(backward.take(parameter));
  for (auto [parameter, gradient] : llvm::zip_equal(parameters, gradients))
    if (gradient.value)
      builder.apply(GradientMarker, {builder[parameter], gradient.value, gradient.reached});

  for (Node *write : writes)
    write->moveTo(body);
}

} // namespace

Error autodiff(Graph &graph, ArrayRef<std::string> parameterNames, bool boundsTapes) {
  return guarded([&] {
    Block &body = graph.body();
    for (const Node &node : body.nodes())
      if (node.kind() == GradientMarker)
        throw Diagnostic(node.location, "the graph has been differentiated already");
    llvm::StringSet<> names;
    names.insert(parameterNames.begin(), parameterNames.end());
    SmallVector<Value *> parameters;
    llvm::copy_if(body.inputs(), std::back_inserter(parameters),
                  [&](Value *input) { return names.contains(input->name); });

    expandWhatHasNoRule(body, findActiveValues(parameters, lossOf(body)));
    appendGradients(body, parameters, boundsTapes);
    removeDeadCode(body);
  });
}

} // namespace gradus
