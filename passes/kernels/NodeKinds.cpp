#include "passes/kernels/NodeKinds.h"

#include "ir/ops/training/Collectives.h"

namespace gradus {

bool isTransform(const Node &node) {
  constexpr int64_t MaxSide = 8;
  if (node.primitive() != Primitive::None || node.kind() != "gradus::transform")
    return false;
  const Type &from = node.input(0)->type, &to = node.output()->type;
  Ints axes = node.intsAttribute("axes");
  auto isShort = [&](int64_t axis) {
    return from.sizes()[axis] == from.sizes()[axes[0]] && std::min(from.sizes()[axis], to.sizes()[axis]) > 1 &&
           std::max(from.sizes()[axis], to.sizes()[axis]) <= MaxSide;
  };
  return from.isStatic() && from.dtype() == DType::Float && product(from.sizes()) > 0 &&
         (axes.size() == 1 || (axes.size() == 2 && axes[0] < axes[1])) && axes[0] >= 0 && llvm::all_of(axes, isShort);
}

int64_t termsOf(const Node &reduction) {
  int64_t terms = 1;
  for (int64_t axis : reduction.intsAttribute("axes"))
    terms *= reduction.input(0)->type.sizes()[axis];
  return terms;
}

bool isCompilable(const Node &node) {
  if (node.primitive() == Primitive::None)
    return isTransform(node) || (isCollective(node) && node.input(0)->type.isStatic());
  auto isStatic = [](const Value *value) { return value->type.isStatic(); };
  return node.primitive() != Primitive::Constant && node.primitive() <= Primitive::Contract &&
         isStatic(node.output()) && llvm::all_of(node.inputs(), isStatic);
}

bool mergesAxes(const Node &node) {
  auto axesOf = [](const Value *value) { return value->type.rank() - llvm::count(value->type.sizes(), 1); };
  return node.primitive() == Primitive::Reshape && axesOf(node.output()) < axesOf(node.input(0));
}

const Value &underViews(const Value &value) {
  const Value *base = &value;
  while (isView(base->primitive()))
    base = base->node()->input(0);
  return *base;
}

} // namespace gradus
