// The operators that see a tensor's storage, strides or history.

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
      {"aten::requires_grad_", Kind::Tensor, 1, 2, [](C call) { return Items{call.args[0]}; }},
  };
  return Table;
}

} // namespace gradus::partial
