// Where gradients stop: at `requires_grad=0` in a trace's types, and inside a script's `torch.no_grad()`.

#include "passes/specialize/Specializer.h"

namespace gradus::partial {

static std::optional<bool> markOf(const Value &value) {
  return value.type.is(Type::Kind::Tensor) ? value.type.info().requiresGrad : std::nullopt;
}

bool Specializer::isForced(const Item &item) const {
  if (item.is(Item::Kind::Tensor))
    return forced.contains(Tensors::of(item).storage);
  const Item &contents = item.is(Item::Kind::List) ? item.cell->contents : item;
  return contents.is(Item::Kind::Tuple) && llvm::any_of(contents.parts(), [&](const Item &part) {
           return part.is(Item::Kind::Tensor) && isForced(part);
         });
}

bool Specializer::readsForced(const Node &node) const {
  return !forced.empty() &&
         llvm::any_of(node.inputs(), [&](const Value *input) { return isForced(environment.lookup(input)); });
}

bool Specializer::stopsGradient(const Node &node, const Value &output) const {
  // A trace marks every convolution.
  if (!honoursMarks || markOf(output) != false || node.kind() == "aten::_convolution")
    return false;
  // What comes from a forced input has that input's mark, unless another operand shows that gradients were off.
  return !readsForced(node) || llvm::any_of(node.inputs(), [](const Value *input) { return markOf(*input) == true; });
}

void Specializer::applyGradientMarks(const Node &node, Items &results, size_t firstNewTensor) {
  if (!honoursMarks && isGradientEnabled)
    return;
  bool isFromForced = readsForced(node);
  auto mark = [&](Item &item, bool stops) {
    if (!item.is(Item::Kind::Tensor) || !tensors.isKnown(Tensors::of(item)))
      return;
    TensorObject &tensor = Tensors::of(item);
    bool isNew = tensor.serial >= firstNewTensor && tensor.storage->region == heap.current() &&
                 node.kind() != "prim::GetAttr" && node.blocks().empty();
    bool isUnpacked = node.kind() == "prim::ListUnpack" || node.kind() == "prim::TupleUnpack";
    if (stops ? isNew || isUnpacked : isNew && !isGradientEnabled)
      item = Item::of(tensors.withoutGradient(tensor, isNew));
    else if (isFromForced && !stops)
      forced.insert(tensor.storage);
  };
  for (auto [output, result] : llvm::zip(node.outputs(), results)) {
    mark(result, stopsGradient(node, *output));
    bool isNewList = result.is(Item::Kind::List) && result.cell->contents.is(Item::Kind::Tuple) &&
                     result.cell->region == heap.current() && tensors.count() > firstNewTensor;
    if (isNewList)
      for (Item &part : result.cell->contents.editParts())
        mark(part, false);
  }
}

} // namespace gradus::partial
