// Lists and tuples.

#include "ir/Primitives.h"
#include "passes/specialize/Builtins.h"

#include <cmath>

namespace gradus::partial {
namespace {

using Kind = Item::Kind;

/// The elements along a first axis, if the data decide how many there are; else null.
Val stackOf(const Call &call) {
  const Item &contents = call.args[0].is(Kind::List) ? call.state.heap.load(*call.args[0].cell) : call.args[0];
  if (!contents.is(Kind::Stack))
    return {};
  call.state.heap.load(*contents.cell);
  return contents.value;
}

ArrayRef<Item> elements(const Call &call) { return call.state.itemsOf(call.args[0]); }

Items &editElements(const Call &call) {
  (void)elements(call); // Fails unless the length is known.
  return call.state.heap.change(*call.args[0].cell).editParts();
}

size_t position(const Call &call, int64_t index) {
  int64_t count = elements(call).size();
  if (index < -count || index >= count)
    call.state.raise(gradus::format("IndexError: index {0} is out of range for {1} items", index, count));
  return index < 0 ? index + count : index;
}

/// Indexes tensors or numbers of one type by a number that the data decide.
Item pick(const Call &call, Val stack) {
  Specializer &state = call.state;
  SmallVector<Cell *> origins;
  if (stack) {
    origins.push_back(call.args[0].cell->contents.cell);
  } else {
    Vals rows;
    for (const Item &item : elements(call)) {
      rows.push_back(unsqueeze(state.valueOf(item), 0));
      if (item.is(Kind::Tensor))
        origins.push_back(Tensors::of(item).storage);
    }
    state.heap.spend(rows.size());
    if (rows.empty())
      state.raise("IndexError: the list is empty");
    stack = concat(rows, 0).asNumber(origins.empty());
  }
  Dim index(checkIndex(state.valueOf(call.args[1]), stack.size(0), "list index", true));
  Val row = squeeze(slice(stack, 0, index, 1), {0});
  if (stack.isNumber())
    return state.number(row);
  TensorObject &tensor = state.tensors.create(row);
  for (Cell *origin : origins)
    state.heap.addOrigin(*tensor.storage, *origin);
  return Item::of(tensor);
}

Items getItem(const Call &call) {
  if (Val stack = stackOf(call); stack || call.args[1].is(Kind::Value))
    return {pick(call, stack)};
  return {elements(call)[position(call, call.integer(1))]};
}

Items setItem(const Call &call) {
  size_t index = position(call, call.integer(1));
  editElements(call)[index] = call.args[2];
  return {call.args[0]};
}

Items length(const Call &call) {
  Val stack = stackOf(call);
  return {stack ? call.state.number(stack.size(0).toVal(stack.builder())) : Item::of(Scalar(elements(call).size()))};
}

Items append(const Call &call) {
  Val stack = stackOf(call);
  if (!stack) {
    editElements(call).push_back(call.args[1]);
    return {call.args[0]};
  }
  Heap &heap = call.state.heap;
  Val row = unsqueeze(call.state.valueOf(call.args[1]), 0);
  if (isLowPrecision(row.dtype()) && stack.dtype() == DType::Float)
    row = widen(row);
  Cell &storages = heap.allocate({});
  heap.addOrigin(storages, *call.args[0].cell->contents.cell);
  if (call.args[1].is(Kind::Tensor))
    heap.addOrigin(storages, *Tensors::of(call.args[1]).storage);
  Val longer = concat({stack, row}, 0).asNumber(stack.isNumber());
  heap.change(*call.args[0].cell) = {.kind = Kind::Stack, .value = longer, .cell = &storages};
  return {call.args[0]};
}

Items extend(const Call &call) {
  Items more = call.state.itemsOf(call.args[1]);
  call.state.heap.spend(more.size());
  llvm::append_range(editElements(call), more);
  return {call.args[0]};
}

Items insert(const Call &call) {
  int64_t count = elements(call).size(), index = call.integer(1);
  call.state.heap.spend(count / 64);
  Items &items = editElements(call);
  items.insert(items.begin() + std::clamp<int64_t>(index < 0 ? index + count : index, 0, count), call.args[2]);
  return {};
}

Item removeAt(const Call &call, size_t index) {
  call.state.heap.spend((elements(call).size() - index) / 64);
  Items &items = editElements(call);
  Item removed = items[index];
  items.erase(items.begin() + index);
  return removed;
}

Items pop(const Call &call) { return {removeAt(call, position(call, call.optionalInteger(1).value_or(-1)))}; }

SmallVector<size_t> occurrences(const Call &call) {
  SmallVector<size_t> found;
  for (auto [index, item] : llvm::enumerate(elements(call)))
    if (areEqual(call.state, item, call.args[1]))
      found.push_back(index);
  return found;
}

size_t firstOccurrence(const Call &call) {
  SmallVector<size_t> found = occurrences(call);
  if (found.empty())
    call.state.raise("ValueError: " + toText(call.state, call.args[1]) + " is not in the list");
  return found[0];
}

Items sliced(const Call &call) {
  ArrayRef<Item> items = elements(call);
  int64_t count = items.size(), step = call.optionalInteger(3).value_or(1);
  if (step == 0)
    call.state.raise("ValueError: the step of a slice must not be 0");
  step = std::clamp(step, -count - 1, count + 1);
  auto bound = [&](size_t argument, bool isFirst) {
    std::optional<int64_t> given = call.optionalInteger(argument);
    int64_t lowest = step > 0 ? 0 : -1, highest = lowest + count;
    // Old releases write the largest integer for a bound that is left out.
    if (!given || *given == std::numeric_limits<int64_t>::max())
      return isFirst == (step > 0) ? lowest : highest;
    return std::clamp(*given < 0 ? *given + count : *given, lowest, highest);
  };
  Items kept;
  for (int64_t index = bound(1, true), end = bound(2, false); step > 0 ? index < end : index > end; index += step)
    kept.push_back(items[index]);
  return kept;
}

Items repeated(const Call &call, const Item &list, int64_t times) {
  Items all, once = call.state.itemsOf(list);
  for (int64_t copy = 0; copy < times && !once.empty(); ++copy) {
    call.state.heap.spend(once.size());
    llvm::append_range(all, once);
  }
  return {call.state.heap.list(all)};
}

Items sorted(const Call &call, bool descending) {
  Items items = elements(call);
  call.state.heap.spend(items.size());
  for (const Item &item : items)
    call.state.expect(item, items[0].is(Kind::String) ? Kind::String : Kind::Constant);
  auto key = [](const Item &item) {
    double number = item.scalar.toDouble();
    return std::tuple(std::isnan(number), std::isnan(number) ? 0 : number, item.scalar.toInt(), StringRef(item.text));
  };
  llvm::sort(items, [&](const Item &a, const Item &b) { return descending ? key(b) < key(a) : key(a) < key(b); });
  return items;
}

Items unpack(const Call &call) {
  if (elements(call).size() != call.node.outputs().size())
    call.state.raise(gradus::format("ValueError: expected {0} items to unpack, but found {1}",
                                    call.node.outputs().size(), elements(call).size()));
  return elements(call);
}

/// `aten::stack`, `aten::cat` and `aten::tensor` also take a list whose length the data decide.
Items join(const Call &call) {
  Specializer &state = call.state;
  Val stack = stackOf(call);
  StringRef name = call.node.kind();
  if (!stack)
    return state.call(call.node, name, call.args);
  if (name == "aten::tensor") {
    std::optional<DType> dtype = dtypeOfCode(call.optionalInteger(1).value_or(-1));
    DType inferred = isFloating(stack.dtype()) ? DType::Float : stack.dtype();
    return {Item::of(state.tensors.create(convert(stack, dtype.value_or(inferred)).asNumber(false)))};
  }
  if (call.args.size() > 2)
    fail(state.builder, "cannot write to `out` when the data decide the length of the list");
  check(stack.size(0).dynamic(), stack.size(0).dynamic() > 0, "the list has {} tensors");
  int64_t axis = call.optionalInteger(1).value_or(0);
  if (name == "aten::cat" && axis < 0)
    axis += stack.rank() - 1;
  Val joined = moveAxis(stack, 0, axis);
  if (name == "aten::cat") {
    Dims sizes = joined.sizes();
    sizes[joined.axis(axis)] = joined.size(axis) * joined.size(axis + 1);
    sizes.erase(sizes.begin() + joined.axis(axis + 1));
    joined = reshape(joined, sizes);
  }
  return {Item::of(state.tensors.create(joined.asNumber(false)))};
}

Items answer(bool value) { return {Item::of(Scalar(value))}; }

Items copy(const Call &call) { return {call.state.heap.list(elements(call))}; }

} // namespace

ArrayRef<Builtin> listBuiltins() {
  using C = const Call &;
  static const Builtin Table[] = {
      {"prim::TupleConstruct", {}, 0, AnyNumber, [](C call) { return Items{Item::tuple(call.args)}; }},
      {"prim::TupleUnpack", {}, 1, 1, unpack},
      {"prim::TupleIndex", {}, 2, 2, getItem},
      {"prim::TupleIndex",
       {},
       1,
       1,
       [](C call) {
         const Literal *index = call.node.attribute("index");
         if (!index || !index->scalar())
           fail(call.state.builder, "needs an index");
         return Items{elements(call)[position(call, index->scalar()->toInt())]};
       }},
      {"prim::TupleSlice", {}, 3, 4, [](C call) { return Items{Item::tuple(sliced(call))}; }},
      {"prim::ListConstruct", {}, 0, AnyNumber, [](C call) { return Items{call.state.heap.list(call.args)}; }},
      {"prim::ListUnpack", {}, 1, 1, unpack},
      {"aten::list", Kind::List, 1, 1, copy},
      {"aten::copy", Kind::List, 1, 1, copy},
      {"aten::len", Kind::List, 1, 1, length},
      {"aten::__getitem__", Kind::List, 2, 2, getItem},
      {"aten::select", Kind::List, 2, 2, getItem},
      {"aten::_set_item", Kind::List, 3, 3, setItem},
      {"aten::slice", Kind::List, 1, 4, [](C call) { return Items{call.state.heap.list(sliced(call))}; }},
      {"aten::append", Kind::List, 2, 2, append},
      {"aten::extend", Kind::List, 2, 2, extend},
      {"aten::add_", Kind::List, 2, 2, extend},
      {"aten::insert", Kind::List, 3, 3, insert},
      {"aten::pop", Kind::List, 1, 2, pop},
      {"aten::Delete", Kind::List, 2, 2, pop},
      {"aten::remove", Kind::List, 2, 2, [](C call) { return Items{removeAt(call, firstOccurrence(call))}; }},
      {"aten::clear", Kind::List, 1, 1, [](C call) { return editElements(call).clear(), Items(); }},
      {"aten::reverse", Kind::List, 1, 1,
       [](C call) {
         Items &items = editElements(call);
         call.state.heap.spend(items.size() / 64);
         std::reverse(items.begin(), items.end());
         return Items();
       }},
      {"aten::sort", Kind::List, 1, 2,
       [](C call) {
         Items items = sorted(call, call.optionalInteger(1).value_or(0));
         editElements(call) = items;
         return Items();
       }},
      {"aten::sorted", Kind::List, 1, 1, [](C call) { return Items{call.state.heap.list(sorted(call, false))}; }},
      {"aten::add", Kind::List, 2, 2,
       [](C call) {
         Items both = elements(call);
         llvm::append_range(both, call.state.itemsOf(call.args[1]));
         return Items{call.state.heap.list(both)};
       }},
      {"aten::mul", Kind::List, 2, 2, [](C call) { return repeated(call, call.args[0], call.integer(1)); }},
      {"aten::mul_", Kind::List, 2, 2,
       [](C call) {
         Items all = call.state.itemsOf(repeated(call, call.args[0], call.integer(1))[0]);
         editElements(call) = all;
         return Items{call.args[0]};
       }},
      {"aten::mul", Kind::Constant, 2, 2,
       [](C call) {
         return call.args[1].is(Kind::List) ? repeated(call, call.args[1], call.integer(0))
                                            : call.state.call(call.node, call.node.kind(), call.args);
       }},
      {"aten::index", Kind::List, 2, 2, [](C call) { return Items{Item::of(Scalar(firstOccurrence(call)))}; }},
      {"aten::count", Kind::List, 2, 2, [](C call) { return Items{Item::of(Scalar(occurrences(call).size()))}; }},
      {"aten::__contains__", Kind::List, 2, 2, [](C call) { return answer(!occurrences(call).empty()); }},
      {"aten::eq", Kind::List, 2, 2, [](C call) { return answer(areEqual(call.state, call.args[0], call.args[1])); }},
      {"aten::ne", Kind::List, 2, 2, [](C call) { return answer(!areEqual(call.state, call.args[0], call.args[1])); }},
      {"aten::stack", Kind::List, 1, 3, join},
      {"aten::cat", Kind::List, 1, 3, join},
      {"aten::tensor", Kind::List, 1, 4, join},
  };
  return Table;
}

} // namespace gradus::partial
