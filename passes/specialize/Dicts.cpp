#include "passes/specialize/Builtins.h"

namespace gradus::partial {

using Kind = Item::Kind;

std::optional<size_t> findKey(Specializer &state, const Item &dict, const Item &key) {
  ArrayRef<Item> entries = state.itemsOf(dict);
  state.heap.spend(entries.size() / 64);
  auto isPlain = [](const Item &item) { return item.is(Kind::String) || item.is(Kind::Tensor); };
  for (size_t index = 0; index < entries.size(); index += 2)
    if (isPlain(key) && isPlain(entries[index]) ? key.isSameAs(entries[index]) : areEqual(state, entries[index], key))
      return index + 1;
  return std::nullopt;
}

void setKey(Specializer &state, const Item &dict, const Item &key, const Item &value) {
  std::optional<size_t> place = findKey(state, dict, key);
  Items &entries = state.heap.change(*dict.cell).editParts();
  if (place)
    entries[*place] = value;
  else
    entries.insert(entries.end(), {key, value});
}

namespace {

Items setAll(const Call &call, const Item &dict, const Items &entries) {
  if (entries.size() % 2)
    fail(call.state.builder, "expected keys and values in turn");
  for (size_t index = 0; index < entries.size(); index += 2)
    setKey(call.state, dict, entries[index], entries[index + 1]);
  return {dict};
}

Items construct(const Call &call, const Items &entries) {
  return setAll(call, call.state.heap.container(Kind::Dict, {}), entries);
}

Items fromPairs(const Call &call) {
  Items entries;
  for (const Item &pair : call.state.itemsOf(call.args[0]))
    llvm::append_range(entries, call.state.itemsOf(pair));
  return construct(call, entries);
}

Items copy(const Call &call) { return {call.state.heap.container(Kind::Dict, call.state.itemsOf(call.args[0]))}; }

/// The key's value, else the third argument, else `absent`, else an exception.
Item lookUp(const Call &call, const std::optional<Item> &absent = {}) {
  if (std::optional<size_t> place = findKey(call.state, call.args[0], call.args[1]))
    return call.state.itemsOf(call.args[0])[*place];
  if (call.args.size() < 3 && !absent)
    call.state.raise("KeyError: " + toText(call.state, call.args[1]));
  return call.args.size() < 3 ? *absent : call.args[2];
}

Items pop(const Call &call) {
  Item value = lookUp(call);
  if (std::optional<size_t> place = findKey(call.state, call.args[0], call.args[1])) {
    Items &entries = call.state.heap.change(*call.args[0].cell).editParts();
    entries.erase(entries.begin() + *place - 1, entries.begin() + *place + 1);
  }
  return {value};
}

Items listOf(const Call &call, Item (*choose)(ArrayRef<Item> entry)) {
  Items chosen;
  for (ArrayRef<Item> rest = call.state.itemsOf(call.args[0]); !rest.empty(); rest = rest.drop_front(2))
    chosen.push_back(choose(rest.take_front(2)));
  return {call.state.heap.list(chosen)};
}

} // namespace

ArrayRef<Builtin> dictBuiltins() {
  using C = const Call &;
  using Entry = ArrayRef<Item>;
  static const Builtin Table[] = {
      {"prim::DictConstruct", {}, 0, AnyNumber, [](C call) { return construct(call, call.args); }},
      {"aten::dict", {}, 0, 0, [](C call) { return construct(call, {}); }},
      {"aten::dict", Kind::List, 1, 1, fromPairs},
      {"aten::dict", Kind::Dict, 1, 1, copy},
      {"aten::copy", Kind::Dict, 1, 1, copy},
      {"aten::len", Kind::Dict, 1, 1,
       [](C call) { return Items{Item::of(Scalar(call.state.itemsOf(call.args[0]).size() / 2))}; }},
      {"aten::__getitem__", Kind::Dict, 2, 2, [](C call) { return Items{lookUp(call)}; }},
      {"aten::get", Kind::Dict, 2, 3, [](C call) { return Items{lookUp(call, Item())}; }},
      {"aten::_set_item", Kind::Dict, 3, 3, [](C call) { return setAll(call, call.args[0], call.args.drop_front()); }},
      {"aten::setdefault", Kind::Dict, 3, 3,
       [](C call) {
         Item value = lookUp(call);
         setKey(call.state, call.args[0], call.args[1], value);
         return Items{value};
       }},
      {"aten::update", Kind::Dict, 2, 2,
       [](C call) { return setAll(call, call.args[0], call.state.itemsOf(call.args[1])); }},
      {"aten::pop", Kind::Dict, 2, 3, pop},
      {"aten::Delete", Kind::Dict, 2, 2, pop},
      {"aten::clear", Kind::Dict, 1, 1,
       [](C call) { return call.state.heap.change(*call.args[0].cell) = Item::tuple({}), Items(); }},
      {"aten::__contains__", Kind::Dict, 2, 2,
       [](C call) { return Items{Item::of(Scalar(findKey(call.state, call.args[0], call.args[1]).has_value()))}; }},
      {"aten::keys", Kind::Dict, 1, 1, [](C call) { return listOf(call, [](Entry entry) { return entry[0]; }); }},
      {"aten::values", Kind::Dict, 1, 1, [](C call) { return listOf(call, [](Entry entry) { return entry[1]; }); }},
      {"aten::items", Kind::Dict, 1, 1,
       [](C call) { return listOf(call, [](Entry entry) { return Item::tuple(entry); }); }},
  };
  return Table;
}

} // namespace gradus::partial
