#include "passes/kernels/ChooseLayouts.h"

#include "ir/Operator.h"
#include "ir/Primitives.h"
#include "ir/ops/training/Collectives.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/kernels/Legalize.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/Orientation.h"
#include "passes/kernels/SplitReduction.h"
#include "passes/kernels/Stage.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {
namespace {

bool isViewOrConvert(const Value &value) {
  return isView(value.primitive()) || value.primitive() == Primitive::Convert;
}

/// What a value is a view or a conversion of.
Value &baseOf(Value &value) {
  Value *base = &value;
  while (isViewOrConvert(*base) && isCompilable(*base->node()))
    base = base->node()->input(0);
  return *base;
}

Ints reshapedStrides(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides, ArrayRef<int64_t> newSizes) {
  return Runs(sizes, strides).leadingStrides(newSizes).value_or(rowMajorStrides(newSizes));
}

Ints reordered(ArrayRef<int64_t> strides, ArrayRef<int64_t> order) {
  return llvm::to_vector<6>(llvm::map_range(order, [&](int64_t axis) { return strides[axis]; }));
}

Ints viewStrides(const Node &view, Ints strides) {
  ArrayRef<int64_t> sizes = view.input(0)->type.sizes();
  switch (view.primitive()) {
  case Primitive::Reshape: return reshapedStrides(sizes, strides, view.output()->type.sizes());
  case Primitive::Permute: return reordered(strides, view.intsAttribute("order"));
  case Primitive::Expand:
    for (auto [stride, size] : llvm::zip(strides, sizes))
      stride = size == 1 ? 0 : stride;
    return strides;
  case Primitive::Window:
    strides.push_back(strides[view.intAttribute("axis")] * view.intAttribute("dilation"));
    [[fallthrough]];
  case Primitive::Slice: strides[view.intAttribute("axis")] *= std::abs(view.intAttribute("step")); return strides;
  default: return strides;
  }
}

int64_t elementsInMemory(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  int64_t count = 1;
  for (auto [size, stride] : llvm::zip(sizes, strides))
    count *= stride ? size : 1;
  return count;
}

Ints withInnermost(Ints order, int64_t axis) {
  if (axis >= 0) {
    llvm::erase(order, axis);
    order.push_back(axis);
  }
  return order;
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

/// Starts each row on a cache line, and leaves a line free after each step of `stride` where a transform's many streams
/// would else share a few cache sets.
void spreadOverCacheSets(Value &value, int64_t stride) {
  ArrayRef<int64_t> sizes = value.type.sizes();
  Ints dense = stridesOf(value), aligned(sizes);
  int64_t line = CacheLine / byteSize(value.type.dtype()), old = 0;
  if (int64_t innermost = innermostAxis(sizes, dense); innermost >= 0 && sizes[innermost] > line / 2)
    aligned[innermost] = llvm::alignTo(sizes[innermost], line);
  Ints strides = bufferStrides(Type::tensor(value.type.dtype(), aligned), dense);
  for (auto [size, own, padded] : llvm::zip(sizes, dense, strides))
    old = size > 1 && own == stride ? padded : old;
  if (old && old % (8 * line) == 0)
    for (int64_t &own : strides)
      own += own / old * line;
  setStrides(value, strides);
}

class LayoutChooser {
public:
  LayoutChooser(Graph &graph, const Target &target, StateLayouts &state)
      : body(graph.body()), target(target), state(state) {}

  void run() {
    findPathsToWeights();
    rewrite(body, {[this](Val result) { return visit(result); }});
    removeDeadCode(body);
    for (Value *input : body.inputs())
      if (stateOf(*input) && !input->uses().empty())
        setStrides(*input, settle(*input));
  }

private:
  /// The layout of the weight that a value ends up in.
  struct Demand {
    Ints strides;
    const Layout *exact = nullptr; ///< Set if no view lies on the way.
  };
  struct Path {
    const Node *user;
    int length;
  };

  std::optional<Layout> *stateOf(const Value &value) {
    auto found = !value.node() && value.block() == &body ? state.find(value.name) : state.end();
    return found == state.end() ? nullptr : &found->second;
  }

  bool isOpen(Value &value) { return stateOf(baseOf(value)) && !*stateOf(baseOf(value)); }

  Ints strides(Value &value) {
    if (std::optional<Layout> *layout = stateOf(value); layout && *layout)
      return (*layout)->strides;
    if (value.type.info().strides || !isViewOrConvert(value) || !isCompilable(*value.node()))
      return stridesOf(value);
    return viewStrides(*value.node(), strides(*value.node()->input(0)));
  }

  /// The strides, once a layout that is still open has been fixed as row-major.
  Ints settle(Value &value) {
    if (isOpen(value))
      *stateOf(baseOf(value)) = Layout{rowMajorStrides(baseOf(value).type.sizes())};
    return strides(value);
  }

  /// Notes the way from each value to the write of a weight, where it goes through nothing that moves elements.
  void findPathsToWeights() {
    constexpr int MaxLength = 64;
    llvm::DenseSet<const Value *> weights;
    body.walk([&](const Node &node) {
      if (node.primitive() == Primitive::Contract || isTransform(node))
        weights.insert(&baseOf(*node.inputs().back()));
    });
    for (const Node &node : llvm::reverse(body.nodes())) {
      if (node.primitive() == Primitive::Write && weights.contains(node.input(0)))
        paths[node.input(1)] = {&node, 0};
      bool keepsElements = isElementwise(node.primitive()) || isAllReduce(node) ||
                           node.primitive() == Primitive::Reshape || node.primitive() == Primitive::Permute;
      auto next = keepsElements && isCompilable(node) ? paths.find(node.output()) : paths.end();
      if (int length = next == paths.end() ? MaxLength : next->second.length; length < MaxLength)
        for (const Value *input : node.inputs())
          paths.try_emplace(input, Path{&node, length + 1});
    }
  }

  std::optional<Demand> demandOn(const Value &value) {
    auto path = paths.find(&value);
    if (path == paths.end())
      return std::nullopt;
    const Node &user = *path->second.user;
    if (user.primitive() == Primitive::Write) {
      std::optional<Layout> *layout = stateOf(*user.input(0));
      return layout && *layout ? std::optional(Demand{(*layout)->strides, &**layout}) : std::nullopt;
    }
    std::optional<Demand> demand = demandOn(*user.output());
    if (!demand || isElementwise(user.primitive()) || isAllReduce(user))
      return demand;
    ArrayRef<int64_t> sizes = user.output()->type.sizes();
    Ints dense = denseStrides(sizes, orderOf(sizes, demand->strides));
    if (user.primitive() == Primitive::Reshape)
      return Demand{reshapedStrides(sizes, dense, value.type.sizes())};
    return Demand{reordered(dense, inverseOrder(user.intsAttribute("order")))};
  }

  std::optional<Val> visit(Val result) {
    Node &node = *result.value()->node();
    Value &value = *result.value();
    if (!isCompilable(node) || value.type.info().strides || (isViewOrConvert(value) && isOpen(value)))
      return std::nullopt;
    std::optional<Val> replacement;
    if (node.primitive() == Primitive::Contract)
      replacement = orientProduct(result);
    else if (isTransform(node))
      replacement = orientTransform(result);
    else if (isView(node.primitive()))
      setStrides(value, strides(value));
    else if (isElementwise(node.primitive()))
      replacement = orientElementwise(result);
    else if (node.primitive() != Primitive::Iota)
      replacement = followOperand(result);
    if (replacement)
      paths.erase(&value);
    return replacement;
  }

  /// An operand that lies across the result's order, and is read several times, is transposed once beforehand.
  std::optional<Val> orientElementwise(Val result) {
    constexpr int64_t MinElements = 1024;
    const Node &node = *result.value()->node();
    ArrayRef<int64_t> sizes = result.type().sizes();
    Ints chosen = elementwiseStrides(node);
    for (auto [number, input] : llvm::enumerate(node.inputs())) {
      Ints own = strides(*input), shared(chosen);
      for (auto [stride, other] : llvm::zip(shared, own))
        stride = other ? stride : 0;
      int64_t axis = innermostAxis(sizes, shared), elements = elementsInMemory(sizes, own);
      if (axis < 0 || own[axis] <= MaxShuffledStride || chosen[axis] > MaxShuffledStride || elements < MinElements ||
          elements == product(sizes) || !baseOf(*input).node())
        continue;
      Arg::List args = result.builder().argumentsOf(node);
      args[number] = transposeBase(result.input(number), own[axis]);
      if (strides(*args[number].val()->value())[axis] == 1)
        return *result.builder().apply(*node.op(), args).val();
    }
    setStrides(*result.value(), chosen);
    return std::nullopt;
  }

  Ints elementwiseStrides(const Node &node) {
    ArrayRef<int64_t> sizes = node.output()->type.sizes();
    std::optional<Demand> demand = demandOn(*node.output());
    Ints widest(sizes.size(), 0), varying = widest;
    for (Value *input : node.inputs()) {
      if (demand && demand->exact && stateOf(*input) && isOpen(*input))
        *stateOf(*input) = *demand->exact;
      Ints own = settle(*input);
      if (elementsInMemory(sizes, own) > elementsInMemory(sizes, widest))
        widest = own;
      for (auto [any, stride] : llvm::zip(varying, own))
        any |= stride;
    }
    // An axis along which nothing varies has no order yet, so that it does not outvote an operand that has one.
    Ints compact(sizes);
    for (auto [size, any] : llvm::zip(compact, varying))
      size = any ? size : 1;
    Ints order = orderOf(sizes, demand ? demand->strides : widest);
    // Short axes that the largest operand lacks, such as a window's taps, would leave most lanes idle.
    int64_t innermost = innermostAxis(compact, denseStrides(compact, order));
    if (!demand && innermost >= 0 && !widest[innermost] && sizes[innermost] < target.lanes() / 2)
      order = withInnermost(order, innermostAxis(sizes, widest));
    Ints result = denseStrides(compact, order);
    for (auto [stride, any] : llvm::zip(result, varying))
      stride = any ? stride : 0;
    return result;
  }

  /// The layout of a weight whose gradient `terms` are made of, if each of its blocks stays in one core's cache.
  const Layout *smallBlocksUnder(const Value &terms) {
    constexpr int64_t MaxBlockElements = 256 << 10;
    std::optional<Demand> demand = isElementwise(terms.primitive()) ? demandOn(*terms.node()->input(0)) : std::nullopt;
    const Layout *layout = demand ? demand->exact : nullptr;
    return layout && layout->block && layout->blockStride <= MaxBlockElements ? layout : nullptr;
  }

  std::optional<Val> followOperand(Val result) {
    const Node &node = *result.value()->node();
    Value &x = *node.input(0);
    Ints order = orderOf(x.type.sizes(), settle(x));
    const auto *outermost = llvm::find_if(order, [&](int64_t axis) { return x.type.sizes()[axis] > 1; });
    if (const Layout *weight = node.primitive() == Primitive::Reduce ? smallBlocksUnder(x) : nullptr)
      if (std::optional<Val> split = splitReduction(result, weight->blockAxis, order, weight->block))
        return split;
    if (node.primitive() == Primitive::Reduce && outermost != order.end())
      if (std::optional<Val> split = splitReduction(result, *outermost, order))
        return split;
    if (node.primitive() == Primitive::Concat && x.type.sizes()[node.intAttribute("axis")] == 1)
      order = withInnermost(withNewAxis(order, x.type.sizes(), node.intAttribute("axis")),
                            innermostAxis(x.type.sizes(), strides(x)));
    setStrides(*result.value(), denseStrides(result.type().sizes(), order));
    return std::nullopt;
  }

  ProductOperand describe(Value &operand) {
    ProductOperand description{operand.type.sizes(), strides(operand), !baseOf(operand).node(), isOpen(operand)};
    for (Value *value = &operand; value != &baseOf(operand); value = value->node()->input(0))
      description.isWindowed |= value->primitive() == Primitive::Window &&
                                value->node()->intAttribute("size") > value->node()->intAttribute("step");
    return description;
  }

  /// Stores a weight with the vector axis innermost, in blocks of one tile's width, and its other axes in the order in
  /// which the other operand has them.
  void packWeight(Value &weight, const ProductOperand &own, const ProductOperand &other, int64_t vectorAxis) {
    const Type &type = baseOf(weight).type;
    Ints plain = rowMajorStrides(type.sizes()), importance(type.rank(), 0);
    int64_t innermost = -1;
    for (int64_t axis : range(type.rank()))
      for (auto [viewed, size, stride] : llvm::enumerate(own.sizes, own.strides))
        if (size > 1 && type.sizes()[axis] > 1 && stride == plain[axis]) {
          importance[axis] = other.sizes[viewed] > 1 ? other.strides[viewed] : 0;
          innermost = viewed == vectorAxis ? axis : innermost;
        }
    if (innermost < 0)
      return;
    Ints order = withInnermost(orderOf(type.sizes(), importance), innermost), sizes(type.sizes());
    int64_t width = target.tileVectors() * target.lanes(type.dtype());
    Layout layout{bufferStrides(type, denseStrides(sizes, order))};
    // Blocks serve a tile; where both operands run along the lanes they would only cut that loop in two.
    if (other.sizes[vectorAxis] == 1 && sizes[innermost] > width && sizes[innermost] % width == 0 &&
        sizes[innermost] == own.sizes[vectorAxis]) {
      layout = blockedLayout(sizes, order, width);
    }
    *stateOf(baseOf(weight)) = layout;
  }

  Val copyWith(Val x, ArrayRef<int64_t> order) {
    Val copy = x.builder().call("gradus::copy", {x});
    setStrides(*copy.value(), denseStrides(copy.type().sizes(), order));
    return copy;
  }

  /// The same view of what `change` makes of its base.
  static Val changeBase(Val x, function_ref<Val(Val)> change) {
    if (!isView(x.primitive()) || !isCompilable(*x.value()->node()))
      return change(x);
    const Node &view = *x.value()->node();
    Arg::List args = x.builder().argumentsOf(view);
    args[0] = changeBase(x.input(0), change);
    return *x.builder().apply(*view.op(), args).val();
  }

  /// A product and its weight's gradient share the one wide copy.
  Val widenBase(Val x) {
    return changeBase(x, [&](Val base) {
      Value *&wide = widened[{base.value(), x.builder().cursor.block}];
      if (!wide)
        wide = widen(base).value();
      return x.builder()[wide];
    });
  }

  /// The same windows over a copy of their base in which the axis that has `stride` is innermost.
  Val transposeBase(Val windows, int64_t stride) {
    return changeBase(windows, [&](Val base) {
      Ints own = strides(*base.value()), order = orderOf(base.type().sizes(), own);
      const auto *axis =
          llvm::find_if(order, [&](int64_t other) { return own[other] == stride && base.size(other) != 1; });
      return axis == order.end()
                 ? base
                 : copyWith(base,
                            withInnermost(orderOf(base.type().sizes(), rowMajorStrides(base.type().sizes())), *axis));
    });
  }

  /// A transform's axes are already in the order that suits its readers, and it runs along the last.
  std::optional<Val> orientTransform(Val result) {
    Val x = result.input(0);
    int64_t last = x.rank() - 1;
    if (ProductOperand own = describe(*x.value()); own.isFlexible)
      packWeight(*x.value(), own, {own.sizes, rowMajorStrides(own.sizes)}, last);
    std::optional<Val> replacement;
    if (int64_t stride = settle(*x.value())[last]; stride > 1 && x.extent(last) > 1) {
      Arg::List args = x.builder().argumentsOf(*result.value()->node());
      args[0] = transposeBase(x, stride);
      replacement = *x.builder().apply(*result.value()->node()->op(), args).val();
    }
    Value &placed = *replacement.value_or(result).value();
    setStrides(placed, rowMajorStrides(placed.type.sizes()));
    int64_t axis = placed.node()->intsAttribute("axes").back();
    spreadOverCacheSets(placed, stridesOf(placed)[axis]);
    if (Value &base = baseOf(*placed.node()->input(0)); base.primitive() == Primitive::Contract)
      spreadOverCacheSets(base, strides(*placed.node()->input(0))[axis]);
    return replacement;
  }

  /// A tile broadcasts its first operand from memory, so 16-bit elements must come in pairs or be widened beforehand.
  void prepareLowPrecision(Val &a, Val &b, const ProductOperand &layout, ArrayRef<int64_t> axes, int64_t reuse) {
    constexpr int64_t MinReuseOfCopy = 32;
    int64_t paired = -1;
    for (int64_t axis : axes)
      if (layout.sizes[axis] > 1 && (paired < 0 || layout.strides[axis] < layout.strides[paired]))
        paired = axis;
    bool canPair = target.hasBFloat16Dot && a.dtype() == DType::BFloat16 && paired >= 0;
    if (canPair && layout.strides[paired] == 1)
      return;
    if (canPair && !layout.isWindowed && reuse >= MinReuseOfCopy) {
      Ints order = withInnermost(orderOf(layout.sizes, layout.strides), paired);
      a = copyWith(a, order);
      return;
    }
    a = widenBase(a);
    b = widen(b);
  }

  std::optional<Val> orientProduct(Val result) {
    Val a = result.input(0), b = result.input(1);
    Ints axes = result.value()->node()->intsAttribute("axes"), sizes = result.extents();
    ProductOperand left = describe(*a.value()), right = describe(*b.value());
    std::optional<Demand> demand = demandOn(*result.value());
    int64_t wanted = demand ? innermostAxis(sizes, demand->strides) : -1;
    int64_t vectorAxis = chooseVectorAxis(*result.value()->node(), left, right, wanted, target);

    Ints guide = demand ? demand->strides : left.strides;
    for (auto [stride, size] : llvm::zip(guide, left.sizes))
      stride = size > 1 || demand ? stride : 0;
    Ints order = withInnermost(orderOf(sizes, guide), vectorAxis);
    if (vectorAxis >= 0 && right.sizes[vectorAxis] == 1) {
      std::swap(a, b);
      std::swap(left, right);
    }
    if (right.isWindowed && vectorAxis >= 0 && left.sizes[vectorAxis] == 1 && right.strides[vectorAxis] != 1) {
      b = transposeBase(b, right.strides[vectorAxis]);
      right.isFlexible = isOpen(*b.value());
    }
    if (right.isFlexible && vectorAxis >= 0)
      packWeight(*b.value(), right, left, vectorAxis);
    left.strides = settle(*a.value());
    settle(*b.value());
    bool isTiled = vectorAxis >= 0 && left.sizes[vectorAxis] == 1 && product(sizes) > sizes[vectorAxis];
    if (isLowPrecision(a.dtype()) && isTiled && right.isWindowed) {
      // Packing would convert each element once for every window that has it.
      a = widenBase(a);
      b = changeBase(
          b, [&](Val base) { return copyWith(widen(base), orderOf(base.type().sizes(), strides(*base.value()))); });
    } else if (isLowPrecision(a.dtype()) && isTiled) {
      prepareLowPrecision(a, b, left, axes, sizes[vectorAxis]);
    }

    // Where both operands run along the lanes, as in a depthwise convolution, they need not lie in memory.
    bool isShared = vectorAxis >= 0 && left.sizes[vectorAxis] > 1 && (left.isWindowed || right.isWeight);
    if (isShared && right.isWeight && strides(*b.value())[vectorAxis] != 1)
      b = copyWith(b, withInnermost(range(b.rank()), vectorAxis));
    Val oriented = isShared ? sum(widen(a) * widen(b), axes) : contract(a, b, axes);
    if (!oriented.value()->type.info().strides)
      setStrides(*oriented.value(), denseStrides(sizes, order));
    Ints outward = orderOf(left.sizes, left.strides);
    llvm::erase_if(outward, [&](int64_t axis) { return left.sizes[axis] == 1; });
    if (outward.empty() || (oriented.primitive() != Primitive::Contract && oriented.primitive() != Primitive::Reduce))
      return oriented;
    return splitReduction(oriented, outward[0], order).value_or(oriented);
  }

  Block &body;
  const Target &target;
  StateLayouts &state;
  llvm::DenseMap<const Value *, Path> paths;
  llvm::DenseMap<std::pair<const Value *, const Block *>, Value *> widened;
};

} // namespace

Ints bufferStrides(const Type &type, ArrayRef<int64_t> strides) {
  constexpr int64_t CollidingBytes = 1024, MinRows = 16;
  Ints sizes(type.sizes()), order = orderOf(sizes, strides);
  int64_t innermost = innermostAxis(sizes, denseStrides(sizes, order)), element = byteSize(type.dtype());
  if (innermost < 0 || product(sizes) < MinRows * sizes[innermost])
    return denseStrides(sizes, order);
  int64_t &row = sizes[innermost], line = CacheLine / element;
  if (row > 4 * line)
    row = llvm::alignTo(row, line);
  if (row * element % CollidingBytes == 0)
    row += line;
  return denseStrides(sizes, order);
}

Error chooseLayouts(Graph &graph, const Target &target, StateLayouts &state) {
  return guarded([&] {
    legalize(graph);
    LayoutChooser(graph, target, state).run();
  });
}

} // namespace gradus
