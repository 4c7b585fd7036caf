#include "passes/kernels/ChooseLayouts.h"

#include "ir/Operator.h"
#include "ir/Primitives.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/kernels/Legalize.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/ProductLayouts.h"
#include "passes/kernels/Recompute.h"
#include "passes/kernels/SplitReduction.h"
#include "passes/kernels/Stage.h"

namespace gradus {
namespace {

int64_t elementsInMemory(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  int64_t count = 1;
  for (auto [size, stride] : llvm::zip(sizes, strides))
    count *= stride ? size : 1;
  return count;
}

/// Puts an axis that parts are stacked along just inside the one before it, with which it is likely to be merged.
Ints withNewAxis(Ints order, ArrayRef<int64_t> sizes, int64_t axis) {
  int64_t previous = axis - 1;
  while (previous >= 0 && sizes[previous] == 1)
    --previous;
  llvm::erase(order, axis);
  order.insert(previous < 0 ? order.begin() : llvm::find(order, previous) + 1, axis);
  return order;
}

/// Whether a reshape soon merges its axes, as happens to the gradient of windows that lie side by side.
bool isMergedNext(const Value &value) {
  constexpr int MaxSteps = 4;
  const Value *last = &value;
  for (int step = 0; step < MaxSteps && last->uses().size() == 1 && isElementwise(last->uses()[0].user->primitive());
       ++step)
    last = last->uses()[0].user->output();
  return llvm::any_of(last->uses(), [](Use use) { return mergesAxes(*use.user); });
}

class LayoutChooser {
public:
  LayoutChooser(Graph &graph, const Target &target, StateLayouts &state)
      : body(graph.body()), target(target), known(body, state), products(known, target) {}

  void run() {
    rewrite(body, {[this](Val result) { return visit(result); }});
    removeDeadCode(body);
    for (Value *input : body.inputs())
      if (known.stateOf(*input) && !input->uses().empty())
        setStrides(*input, known.settle(*input));
  }

private:
  std::optional<Val> visit(Val result) {
    Node &node = *result.value()->node();
    Value &value = *result.value();
    if (!isCompilable(node) || value.type.info().strides || (isViewOrConvert(value) && known.isOpen(value)))
      return std::nullopt;
    std::optional<Val> replacement;
    if (node.primitive() == Primitive::Contract)
      replacement = products.orientProduct(result);
    else if (isTransform(node))
      replacement = products.orientTransform(result);
    else if (isView(node.primitive()))
      replacement = placeView(result);
    else if (isElementwise(node.primitive()))
      replacement = orientElementwise(result);
    else if (node.primitive() != Primitive::Iota)
      replacement = followOperand(result);
    if (replacement)
      known.forget(value);
    return replacement;
  }

  std::optional<Val> placeView(Val view) {
    setStrides(*view.value(), known.strides(*view.value()));
    return products.joinPieces(view);
  }

  /// An operand that lies across the result's order, and is read several times, is transposed once beforehand.
  std::optional<Val> transposeOperand(Val result, ArrayRef<int64_t> chosen) {
    constexpr int64_t MinElements = 1024;
    const Node &node = *result.value()->node();
    ArrayRef<int64_t> sizes = result.type().sizes();

    for (auto [number, input] : llvm::enumerate(node.inputs())) {
      Ints own = known.strides(*input), shared(chosen);
      for (auto [stride, other] : llvm::zip(shared, own))
        stride = other ? stride : 0;
      int64_t axis = innermostAxis(sizes, shared), elements = elementsInMemory(sizes, own);
      if (axis < 0 || own[axis] <= MaxShuffledStride || chosen[axis] > MaxShuffledStride || elements < MinElements ||
          elements == product(sizes))
        continue;
      // All of the base is copied, which a small slice of it would not repay.
      if (const Value &base = baseOf(*input); !base.node() || product(base.type.sizes()) > 2 * elements)
        continue;
      Arg::List args = result.builder().argumentsOf(node);
      args[number] = known.transposeBase(result.input(number), own[axis]);
      if (known.strides(*args[number].val()->value())[axis] == 1)
        return *result.builder().apply(*node.op(), args).val();
    }
    return std::nullopt;
  }

  std::optional<Val> orientElementwise(Val result) {
    Ints chosen = elementwiseStrides(*result.value()->node());
    std::optional<Val> replacement =
        known.leadsToWeight(*result.value()) ? std::nullopt : transposeOperand(result, chosen);
    if (!replacement)
      setStrides(*result.value(), chosen);
    return replacement;
  }

  Ints elementwiseStrides(const Node &node) {
    ArrayRef<int64_t> sizes = node.output()->type.sizes();
    std::optional<KnownLayouts::Demand> demand = known.demandOn(*node.output());
    Ints widest(sizes.size(), 0), varying = widest;
    for (Value *input : node.inputs()) {
      if (demand && demand->exact && known.stateOf(*input) && known.isOpen(*input))
        *known.stateOf(*input) = *demand->exact;
      Ints own = known.settle(*input);
      if (elementsInMemory(sizes, own) > elementsInMemory(sizes, widest))
        widest = own;
      for (auto [any, stride] : llvm::zip(varying, own))
        any |= stride;
    }
    if (node.primitive() == Primitive::Copy && !demand)
      return denseStrides(sizes, orderOf(sizes, widest));
    // An axis along which nothing varies has no order yet, so that it does not outvote an operand that has one.
    Ints compact(sizes);
    for (auto [size, any] : llvm::zip(compact, varying))
      size = any ? size : 1;
    Ints order = orderOf(sizes, demand ? demand->strides : widest);
    // Short axes that the largest operand lacks, such as a window's taps, would leave most lanes idle. But one
    // that is about to be merged with the axis before it must lie there.
    int64_t innermost = innermostAxis(compact, denseStrides(compact, order));
    if (!demand && isMergedNext(*node.output())) {
      for (int64_t axis : range(sizes.size()))
        if (axis && varying[axis] && !widest[axis] && sizes[axis] > 1)
          order = withNewAxis(order, sizes, axis);
    } else if (!demand && innermost >= 0 && !widest[innermost] && sizes[innermost] < target.lanes() / 2) {
      order = withInnermost(order, innermostAxis(sizes, widest));
    }
    Ints result = denseStrides(compact, order);
    for (auto [stride, any] : llvm::zip(result, varying))
      stride = any ? stride : 0;
    return result;
  }

  /// The layout of a weight whose gradient `terms` are made of, if each of its blocks stays in one core's cache.
  const Layout *smallBlocksUnder(const Value &terms) {
    constexpr int64_t MaxBlockElements = 256 << 10;
    std::optional<KnownLayouts::Demand> demand =
        isElementwise(terms.primitive()) ? known.demandOn(*terms.node()->input(0)) : std::nullopt;
    const Layout *layout = demand ? demand->exact : nullptr;
    return layout && layout->block && layout->blockStride <= MaxBlockElements ? layout : nullptr;
  }

  std::optional<Val> followOperand(Val result) {
    const Node &node = *result.value()->node();
    Value &x = *node.input(0);
    Ints order = orderOf(x.type.sizes(), known.settle(x));
    const auto *outermost = llvm::find_if(order, [&](int64_t axis) { return x.type.sizes()[axis] > 1; });
    if (const Layout *weight = node.primitive() == Primitive::Reduce ? smallBlocksUnder(x) : nullptr)
      if (std::optional<Val> split = splitReduction(result, weight->blockAxis, order, weight->block))
        return split;
    if (node.primitive() == Primitive::Reduce && outermost != order.end())
      if (std::optional<Val> split = splitReduction(result, *outermost, order))
        return split;
    if (node.primitive() == Primitive::Concat && x.type.sizes()[node.intAttribute("axis")] == 1)
      order = withInnermost(withNewAxis(order, x.type.sizes(), node.intAttribute("axis")),
                            innermostAxis(x.type.sizes(), known.strides(x)));
    setStrides(*result.value(), denseStrides(result.type().sizes(), order));
    return std::nullopt;
  }

  Block &body;
  const Target &target;
  KnownLayouts known;
  ProductLayouts products;
};

} // namespace

Error chooseLayouts(Graph &graph, const Target &target, StateLayouts &state) {
  return guarded([&] {
    legalize(graph);
    recomputeShallowGradients(graph.body(), target, state);
    LayoutChooser(graph, target, state).run();
  });
}

} // namespace gradus
