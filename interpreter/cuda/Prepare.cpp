#include "interpreter/cuda/Prepare.h"

#include "interpreter/cuda/KeptFunctions.h"
#include "ir/Operator.h"
#include "passes/Decompose.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/kernels/Fuse.h"
#include "passes/kernels/Legalize.h"
#include "passes/kernels/NodeKinds.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus::cuda {
namespace {

/// A 16-bit bias then stays in memory as it is, which is how cuBLASLt takes it.
///   expand(convert(%b : BFloat16, Float))   becomes   convert(expand(%b), Float)
std::optional<Val> widenAfterBroadcast(Val result) {
  if (result.primitive() != Primitive::Expand || !isCompilable(*result.value()->node()))
    return std::nullopt;
  Val operand = result.input(0), wide = operand.primitive() == Primitive::Reshape ? operand.input(0) : operand;
  if (wide.primitive() != Primitive::Convert || !isLowPrecision(wide.input(0).dtype()) || wide.dtype() != DType::Float)
    return std::nullopt;
  return widen(broadcastTo(reshape(wide.input(0), operand.sizes()), result.sizes()));
}

/// Expands every function but those that cuDNN takes. That depends on their uses, so it is settled last.
void expandFunctions(Graph &graph, SupportTest isSupported) {
  rewrite(graph.body(), {[](Builder &builder, Node &node) {
            return isKeepable(node) ? std::nullopt : expandFunction(builder, node);
          }});
  auto expandRefused = [&](Builder &builder, Node &node) {
    std::optional<KeptFunction> kept = asKeptFunction(node);
    return kept && isSupported(kept->work) ? std::nullopt : expandFunction(builder, node);
  };
  do {
    throwIf(simplify(graph));
    rewrite(graph.body(), {widenAfterBroadcast});
    legalize(graph);
  } while (rewrite(graph.body(), {expandRefused}));
}

/// A library's product has no epilogue that comes for free. So what several kernels compute from its 16-bit result, as
/// the overflow check and the update do, they compute from that result and not from a wider one in memory.
void storeRoundedProducts(Block &body) {
  body.walk([](Node &node) {
    if (node.primitive() != Primitive::Convert || !isLowPrecision(node.input(0)->type.dtype()) || !isCompilable(node))
      return;
    const Value *source = node.input(0);
    while (llvm::is_contained({Primitive::Convert, Primitive::Reshape, Primitive::Permute}, source->primitive()))
      source = source->node()->input(0);
    if (source->primitive() == Primitive::Contract && node.input(0)->uses().size() == 1)
      node.setInput(0, insertCopy(*node.input(0), stridesOf(*node.input(0)), *node.parent(), &node).output());
  });
}

/// Replaces each kept function by nodes that the fuser keeps in kernels of their own, inside the region, with no
/// epilogue: `concat` in name only. The operands are copies, so they are in memory with the strides set here.
class CallPlacer {
public:
  void place(Block &block) {
    ValueMap copies;
    llvm::DenseMap<const Node *, std::pair<Node *, KeptFunction>> waiting;
    for (Node &node : block.nodes()) {
      for (Block *nested : node.blocks())
        place(*nested);
      if (std::optional<KeptFunction> kept = asKeptFunction(node))
        waiting.try_emplace(kept->last, &node, *kept);
      if (auto found = waiting.find(&node); found != waiting.end())
        replace(*found->second.first, found->second.second, copies);
      else if (isCompilable(node))
        followOperands(node);
      else if (node.primitive() != Primitive::Constant && !isKeepable(node))
        copies.clear(); // The region ends here, and what leaves it is row-major.
    }
  }

  std::vector<KeptCall> calls;

private:
  static Ints stridesFor(const LibraryWork &work, const Type &type) {
    if (std::holds_alternative<Convolution>(work))
      return channelsLast(type.sizes());
    return isLowPrecision(type.dtype()) ? headsInside(type.sizes()) : rowMajorStrides(type.sizes());
  }

  /// Leaves the old nodes as dead code.
  void replace(Node &function, const KeptFunction &kept, ValueMap &copies) {
    Builder builder(*function.parent());
    builder.moveBefore(*kept.last);
    SmallVector<Value *> operands(function.inputs());
    if (kept.bias) {
      Dims channels(kept.bias->type.rank(), 1);
      channels[1] = function.output()->type.sizes()[1];
      operands.push_back(broadcastTo(builder[kept.bias], channels).value());
    }
    for (Value *&operand : operands) {
      Value *&copy = copies[operand];
      Ints strides = stridesFor(kept.work, operand->type);
      if (!copy || stridesOf(*copy) != strides)
        copy = insertCopy(*operand, strides, *function.parent(), kept.last).output();
      operand = copy;
    }

    const auto *convolution = std::get_if<Convolution>(&kept.work);
    KeptCall &call = calls.emplace_back(KeptCall{kept.work});
    for (Value *old : kept.last->outputs()) {
      Node &node = builder.insert(Primitive::Concat);
      node.setInputs(operands);
      node.setAttribute("call", Literal::ofInts({static_cast<int64_t>(calls.size()) - 1, old->index()}));
      Value *result =
          node.addOutput(Type::tensor(convolution ? convolution->dtype : old->type.dtype(), old->type.sizes()));
      setStrides(*result, stridesFor(kept.work, result->type));
      call.resultBytes.push_back(product(result->type.sizes()) * byteSize(result->type.dtype()));
      copies[result] = result;
      if (old->index() == 0)
        operands = {result};
      // A weight's gradient goes on to the state, which is row-major.
      if (convolution && convolution->direction != Convolution::Weight)
        ordered.insert(result);
      if (result->type.dtype() == old->type.dtype())
        old->replaceAllUsesWith(result);
      for (Use rounding : old->uses())
        rounding.user->output()->replaceAllUsesWith(result);
    }
  }

  /// What is computed from a convolution's result keeps its order in memory, so that no kernel has to transpose.
  void followOperands(Node &node) {
    const auto *found = llvm::find_if(node.inputs(), [&](const Value *input) { return ordered.contains(input); });
    if (found == node.inputs().end() || node.primitive() == Primitive::Expand ||
        node.primitive() == Primitive::Contract)
      return;
    ArrayRef<int64_t> from = (*found)->type.sizes(), to = node.output()->type.sizes();
    std::optional<Ints> strides = stridesOf(**found);
    if (node.primitive() == Primitive::Reshape)
      strides = Runs(from, *strides).leadingStrides(to);
    else if (node.primitive() == Primitive::Window)
      strides->push_back(0);
    else if (node.primitive() == Primitive::Permute)
      for (auto [position, axis] : llvm::enumerate(node.intsAttribute("order")))
        (*strides)[position] = stridesOf(**found)[axis];
    if (!strides || strides->size() != to.size())
      return;
    setStrides(*node.output(), denseStrides(to, orderOf(to, *strides)));
    ordered.insert(node.output());
  }

  llvm::DenseSet<const Value *> ordered;
};

} // namespace

std::vector<KeptCall> prepare(Graph &graph, const State &state, SupportTest isSupported) {
  requireWritesInState(graph, state);
  expandFunctions(graph, isSupported);
  storeRoundedProducts(graph.body());
  CallPlacer placer;
  placer.place(graph.body());
  removeDeadCode(graph.body());
  StateLayouts layouts;
  for (const Value *input : graph.body().inputs())
    if (state.contains(input->name))
      layouts[input->name] = Layout{rowMajorStrides(input->type.sizes())};
  throwIf(fuse(graph, layouts));
  return std::move(placer.calls);
}

std::optional<CallResult> asCallResult(const Node &node) {
  if (!node.attribute("call"))
    return std::nullopt;
  Ints numbers = node.intsAttribute("call");
  return CallResult{static_cast<int>(numbers[0]), static_cast<int>(numbers[1])};
}

} // namespace gradus::cuda
