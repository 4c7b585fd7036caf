// The operators that see a tensor's storage, strides or history, or take any number of tensors.

#include "ir/OpSet.h"
#include "passes/specialize/Builtins.h"

namespace gradus::partial {
namespace {

using Kind = Item::Kind;

Items detached(const Call &call) { return {Item::of(call.state.tensors.detached(call.tensor()))}; }

Items strided(const Call &call) {
  Specializer &state = call.state;
  auto integers = [&](size_t index) { return detail::readArg<Ints>(state.builder, state.toArg(call.args[index]), 0); };
  Ints sizes = integers(1), strides = integers(2);
  return {Item::of(state.tensors.strided(call.tensor(), sizes, strides, call.optionalInteger(3)))};
}

template <Items (*Apply)(const Call &)> Items inPlace(const Call &call) {
  call.state.tensors.replace(call.tensor(), Tensors::of(Apply(call)[0]));
  return {call.args[0]};
}

/// The layout, where it does not rest on a size that the data decide.
const Layout &exactLayout(const Call &call) {
  call.state.valueOf(call.args[0]).extents();
  return call.tensor().layout;
}

Items strides(const Call &call) {
  const Layout &layout = exactLayout(call);
  if (call.args.size() == 2)
    return {Item::of(Scalar(layout.strides[call.state.valueOf(call.args[0]).axis(call.integer(1))]))};
  Items all;
  for (int64_t stride : layout.strides)
    all.push_back(Item::of(Scalar(stride)));
  return {call.state.heap.list(all)};
}

/// Spells the numbers as letters, as PyTorch does, so that the other overload's formula and casts apply.
Items einsumOfLists(const Call &call) {
  constexpr StringRef Letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  Specializer &state = call.state;
  std::string equation;
  Items operands;
  for (ArrayRef<Item> rest = call.args; !rest.empty();) {
    bool isResult = rest.size() == 1;
    equation += isResult ? "->" : operands.empty() ? "" : ",";
    if (!isResult)
      operands.push_back(state.expect(rest.front(), Kind::Tensor));
    rest = rest.drop_front(!isResult);
    for (int64_t label : detail::readArg<Ints>(state.builder, state.toArg(rest.front()), 0)) {
      if (label < 0 || label >= Letters.size())
        fail(state.builder, "a subscript must be from 0 to {0}, but one is {1}", Letters.size() - 1, label);
      equation += Letters[label];
    }
    rest = rest.drop_front();
  }
  return state.call(call.node, "aten::einsum", {Item::string(equation), state.heap.list(operands)});
}

} // namespace

ArrayRef<Builtin> tensorBuiltins() {
  using C = const Call &;
  static const Builtin Table[] = {
      {"aten::detach", Kind::Tensor, 1, 1, detached},
      {"prim::data", Kind::Tensor, 1, 1, detached},
      {"aten::detach_", Kind::Tensor, 1, 1, inPlace<detached>},
      {"aten::as_strided", Kind::Tensor, 3, 4, strided},
      {"aten::as_strided_", Kind::Tensor, 3, 4, inPlace<strided>},
      {"aten::stride", Kind::Tensor, 1, 2, strides},
      {"aten::storage_offset", Kind::Tensor, 1, 1,
       [](C call) { return Items{Item::of(Scalar(exactLayout(call).offset))}; }},
      {"aten::is_contiguous", Kind::Tensor, 1, 2,
       [](C call) {
         auto format = static_cast<MemoryFormat>(call.optionalInteger(1).value_or(0));
         return Items{Item::of(Scalar(call.tensor().layout.has(format)))};
       }},
      {"aten::einsum", Kind::Tensor, 2, AnyNumber, einsumOfLists},
      {"aten::requires_grad_", Kind::Tensor, 1, 2, [](C call) { return Items{call.args[0]}; }},
  };
  return Table;
}

} // namespace gradus::partial
