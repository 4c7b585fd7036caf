#include "passes/specialize/Builtins.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus::partial {

using Kind = Item::Kind;

const Builtin *findBuiltin(StringRef name, ArrayRef<Item> args) {
  static const auto ByName = [] {
    llvm::StringMap<SmallVector<const Builtin *, 2>> table;
    for (ArrayRef<Builtin> group : {listBuiltins(), dictBuiltins(), objectBuiltins(), tensorBuiltins()})
      for (const Builtin &builtin : group)
        table[builtin.name].push_back(&builtin);
    return table;
  }();
  auto found = ByName.find(name);
  if (found == ByName.end())
    return nullptr;
  for (const Builtin *builtin : found->second)
    if (args.size() >= builtin->fewestArguments && args.size() <= builtin->mostArguments &&
        (!builtin->subject || args[0].is(*builtin->subject)))
      return builtin;
  return nullptr;
}

static bool isSequence(const Item &item) { return item.is(Kind::Tuple) || item.is(Kind::List); }

bool areEqual(Specializer &state, const Item &a, const Item &b, int depth) {
  state.heap.spend(1);
  if (state.use(a).isNumber() && state.use(b).isNumber()) {
    Scalar x = state.expect(a, Kind::Constant).scalar, y = state.expect(b, Kind::Constant).scalar;
    return x.isFloating() || y.isFloating() ? x.toDouble() == y.toDouble() : x.toInt() == y.toInt();
  }
  if (a.isSameAs(b))
    return true;
  for (const Item *item : {&a, &b})
    if (state.use(*item).is(Kind::Maybe) || item->is(Kind::Tensor) || depth > MaxNesting)
      fail(state.builder, "cannot compare {0} before the graph runs", item->describe());
  return isSequence(a) && isSequence(b) &&
         llvm::all_of_zip(state.itemsOf(a), state.itemsOf(b),
                          [&](const Item &x, const Item &y) { return areEqual(state, x, y, depth + 1); });
}

std::string toText(Specializer &state, const Item &item, int depth) {
  state.heap.spend(1 + item.text.size() / 64);
  if (item.is(Kind::String))
    return item.text;
  if (item.is(Kind::Constant))
    return gradus::format("{0}", item.scalar);
  if (item.is(Kind::None))
    return "None";
  if (!isSequence(item) || depth > MaxNesting || (item.cell && !item.cell->contents.is(Kind::Tuple)))
    return "?";
  SmallVector<std::string> parts;
  for (const Item &part : state.itemsOf(item))
    parts.push_back(toText(state, part, depth + 1));
  return gradus::format(item.is(Kind::List) ? "[{0}]" : "({0})", llvm::join(parts, ", "));
}

} // namespace gradus::partial
