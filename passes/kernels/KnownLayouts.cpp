#include "passes/kernels/KnownLayouts.h"

#include "ir/Operator.h"
#include "ir/Primitives.h"
#include "ir/ops/training/Collectives.h"
#include "passes/kernels/NodeKinds.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {
namespace {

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

} // namespace

bool isViewOrConvert(const Value &value) {
  return isView(value.primitive()) || value.primitive() == Primitive::Convert;
}

Value &baseOf(Value &value) {
  Value *base = &value;
  while (isViewOrConvert(*base) && isCompilable(*base->node()))
    base = base->node()->input(0);
  return *base;
}

std::optional<Runs> runsOf(const Value &operand, int depth) {
  constexpr int MaxDepth = 64;
  Primitive primitive = operand.primitive();
  const Node *node = operand.node();
  bool keepsElements =
      primitive == Primitive::Reshape || primitive == Primitive::Permute || primitive == Primitive::Convert;
  if (!keepsElements || !node->input(0)->type.isStatic() || depth == MaxDepth)
    return Runs(operand.type.sizes(),
                isView(primitive) || !node ? stridesOf(operand) : bufferStrides(operand.type, stridesOf(operand)));
  std::optional<Runs> runs = runsOf(*node->input(0), depth + 1);
  return runs && primitive == Primitive::Permute
             ? runs->permuted(node->input(0)->type.sizes(), node->intsAttribute("order"))
             : runs;
}

Val copyWith(Val x, ArrayRef<int64_t> order) {
  Val copy = x.builder().call("gradus::copy", {x});
  setStrides(*copy.value(), denseStrides(copy.type().sizes(), order));
  return copy;
}

Val changeBase(Val x, function_ref<Val(Val)> change) {
  if (!isView(x.primitive()) || !isCompilable(*x.value()->node()))
    return change(x);
  const Node &view = *x.value()->node();
  Arg::List args = x.builder().argumentsOf(view);
  args[0] = changeBase(x.input(0), change);
  return *x.builder().apply(*view.op(), args).val();
}

std::optional<Layout> *KnownLayouts::stateOf(const Value &value) {
  auto found = !value.node() && value.block() == &body ? state.find(value.name) : state.end();
  return found == state.end() ? nullptr : &found->second;
}

bool KnownLayouts::isOpen(Value &value) {
  // A view gets strides only once its base is settled, which spares the walk along a chain of them.
  if (const Value *source = isViewOrConvert(value) ? value.node()->input(0) : nullptr;
      source && source->node() && source->type.isStatic() && source->type.info().strides)
    return false;
  std::optional<Layout> *layout = stateOf(baseOf(value));
  return layout && !*layout;
}

Ints KnownLayouts::strides(Value &value) {
  if (std::optional<Layout> *layout = stateOf(value); layout && *layout)
    return (*layout)->strides;
  if (value.type.info().strides || !isViewOrConvert(value) || !isCompilable(*value.node()))
    return stridesOf(value);
  return viewStrides(*value.node(), strides(*value.node()->input(0)));
}

Ints KnownLayouts::settle(Value &value) {
  if (isOpen(value))
    *stateOf(baseOf(value)) = Layout{rowMajorStrides(baseOf(value).type.sizes())};
  return strides(value);
}

/// Notes the way from each value to the write of a weight, where it goes through nothing that moves elements.
void KnownLayouts::findPathsToWeights() {
  constexpr int MaxLength = 64;
  llvm::DenseSet<const Value *> weights;
  body.walk([&](const Node &node) {
    if (node.primitive() == Primitive::Contract || isTransform(node))
      weights.insert(&baseOf(*node.inputs().back()));
  });
  for (const Node &node : llvm::reverse(body.nodes())) {
    if (node.primitive() == Primitive::Write && weights.contains(node.input(0)))
      paths[node.input(1)] = {&node, 0};
    bool isOnPath = (keepsElements(node.primitive()) || isAllReduce(node)) && isCompilable(node);
    auto next = isOnPath ? paths.find(node.output()) : paths.end();
    if (int length = next == paths.end() ? MaxLength : next->second.length; length < MaxLength)
      for (const Value *input : node.inputs())
        paths.try_emplace(input, Path{&node, length + 1});
  }
}

std::optional<KnownLayouts::Demand> KnownLayouts::demandOn(const Value &value) {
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

Val KnownLayouts::transposeBase(Val view, int64_t stride) {
  return changeBase(view, [&](Val base) {
    Ints own = strides(*base.value()), order = orderOf(base.type().sizes(), own);
    const auto *axis =
        llvm::find_if(order, [&](int64_t other) { return own[other] == stride && base.size(other) != 1; });
    return axis == order.end()
               ? base
               : copyWith(base,
                          withInnermost(orderOf(base.type().sizes(), rowMajorStrides(base.type().sizes())), *axis));
  });
}

} // namespace gradus
