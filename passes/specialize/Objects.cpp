// Modules and other objects, optionals, text, exceptions and futures.

#include "ir/Primitives.h"
#include "passes/specialize/Builtins.h"

namespace gradus::partial {
namespace {

using Kind = Item::Kind;

std::string attributeName(const Call &call) { return *call.node.attribute("name")->string(); }

Items getAttribute(const Call &call) {
  const Item &owner = call.args[0];
  if (!owner.is(Kind::Object)) {
    std::string name = call.state.expect(owner, Kind::Module).text + attributeName(call);
    return {call.state.inputs.attribute(name, call.node.output()->type)};
  }
  std::optional<size_t> place = findKey(call.state, owner, Item::string(attributeName(call)));
  if (!place)
    call.state.raise("AttributeError: " + attributeName(call) + " has not been set");
  return {call.state.itemsOf(owner)[*place]};
}

Items setAttribute(const Call &call) {
  const Item &owner = call.args[0];
  if (owner.is(Kind::Object))
    setKey(call.state, owner, Item::string(attributeName(call)), call.args[1]);
  else
    call.state.inputs.setAttribute(call.state.expect(owner, Kind::Module).text + attributeName(call), call.args[1]);
  return {};
}

Items createObject(const Call &call) {
  Item object = call.state.heap.container(Kind::Object, {});
  if (call.node.outputs().size() == 1 && call.node.output()->type.is(Type::Kind::Class))
    object.text = call.node.output()->type.names()[0];
  return {object};
}

/// The bodies of `__enter__` and `__exit__` are not in the text, so only a known class can be entered.
Items enterOrExit(const Call &call) {
  Specializer &state = call.state;
  const Item &manager = state.expect(call.args[0], Kind::Object);
  if (!StringRef(manager.text).ends_with(".no_grad"))
    fail(state.builder, "what {0} does is not in the text; of the context managers only torch.no_grad() can run",
         manager.text);
  Item key = Item::string("prev");
  if (call.node.kind() == "prim::Enter")
    setKey(state, manager, key, Item::of(Scalar(std::exchange(state.isGradientEnabled, false))));
  else if (std::optional<size_t> place = findKey(state, manager, key))
    state.isGradientEnabled = state.itemsOf(manager)[*place].scalar.toBool();
  return {Item()};
}

Item isSame(const Call &call, bool wanted) {
  const Item &a = call.state.use(call.args[0]), &b = call.state.use(call.args[1]);
  for (auto [optional, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    if (optional->is(Kind::Maybe) && call.state.expect(*other, Kind::None).is(Kind::None))
      return call.state.number(wanted ? ~optional->value : optional->value);
  if (a.isNumber() && b.isNumber())
    return call.state.number((call.state.valueOf(a) == call.state.valueOf(b)) == wanted);
  return Item::of(Scalar(a.isSameAs(b) == wanted));
}

Items narrow(const Call &call) { return {call.args[0].is(Kind::Maybe) ? call.args[0].parts()[0] : call.args[0]}; }

Items unwrap(const Call &call) {
  const Item &optional = call.state.use(call.args[0]);
  if (optional.is(Kind::None))
    call.state.raise("the value is None");
  if (optional.is(Kind::Maybe))
    check(optional.value, optional.value, "the value is None");
  return narrow(call);
}

bool isInstance(Specializer &state, const Item &item, const Type &type) {
  using TypeKind = Type::Kind;
  auto isOf = [&](const Item &part, const Type &wanted) { return isInstance(state, part, wanted); };
  if (type.is(TypeKind::Any) || (type.is(TypeKind::Optional) && item.is(Kind::None)))
    return true;
  if (type.is(TypeKind::Optional) || type.is(TypeKind::Union))
    return llvm::any_of(type.elements(), [&](const Type &choice) { return isOf(item, choice); });
  switch (state.use(item).kind) {
  case Kind::None: return type.is(TypeKind::None);
  case Kind::Constant: return Type::number(item.scalar.dtype()).isSubtypeOf(type);
  case Kind::Value: return Type::number(item.value.dtype()).isSubtypeOf(type);
  case Kind::Tensor: return type.is(TypeKind::Tensor);
  case Kind::String: return type.is(TypeKind::Str) || type.is(TypeKind::Device);
  case Kind::Module: return type.is(TypeKind::Class);
  case Kind::Object: return type.is(TypeKind::Class) && type.names()[0] == item.text;
  case Kind::Tuple:
    return (type.is(TypeKind::Tuple) || type.is(TypeKind::NamedTuple)) &&
           llvm::all_of_zip(item.parts(), type.elements(), isOf);
  case Kind::List:
  case Kind::Dict:
    return type.is(item.is(Kind::List) ? TypeKind::List : TypeKind::Dict) &&
           llvm::all_of_zip(state.itemsOf(item).take_front(type.elements().size()),
                            type.elements().take_front(state.itemsOf(item).size()), isOf);
  default: return false;
  }
}

Items isInstanceOfAny(const Call &call) {
  const Literal *types = call.node.attribute("types");
  if (!types || !types->sequence())
    fail(call.state.builder, "needs [types=[...]]");
  auto holds = [&](const Item &item) {
    return llvm::any_of(types->sequence()->items,
                        [&](const Literal &type) { return type.type() && isInstance(call.state, item, *type.type()); });
  };
  const Item &item = call.args[0];
  if (item.is(Kind::Maybe))
    return {call.state.number(where(item.value, holds(item.parts()[0]), holds(Item())))};
  return {Item::of(Scalar(holds(item)))};
}

Items formatText(const Call &call) {
  StringRef rest = call.args[0].text;
  std::string text;
  for (const Item &arg : call.args.drop_front()) {
    if (!rest.contains("{}"))
      break;
    text += rest.split("{}").first.str() + toText(call.state, arg);
    rest = rest.split("{}").second;
  }
  return {Item::string(text + rest.str())};
}

Items raiseException(const Call &call) {
  std::string message = call.args.empty() ? "" : toText(call.state, call.args[0]);
  if (call.args.size() > 1 && call.args[1].is(Kind::String))
    message = StringRef(call.args[1].text).substr(call.args[1].text.rfind('.') + 1).str() + ": " + message;
  call.state.raise("the graph raises " + StringRef(message.empty() ? "an exception" : message).rtrim(": ").str());
}

/// The waits stand right after their task until here, where the program waits.
Items wait(const Call &call) {
  if (!call.args[0].is(Kind::Future))
    return {call.args[0]};
  Block &block = *call.state.builder.cursor.block;
  for (const Item &waited : call.args[0].parts().drop_front())
    if (Value *value = waited.value.value(); value->block() == &block && value->uses().empty())
      value->node()->moveTo(block);
  return {call.args[0].parts()[0]};
}

Items nothing(const Call &) { return {}; }

} // namespace

ArrayRef<Builtin> objectBuiltins() {
  using C = const Call &;
  static const Builtin Table[] = {
      {"prim::GetAttr", {}, 1, 1, getAttribute},
      {"prim::SetAttr", {}, 2, 2, setAttribute},
      {"prim::CreateObject", {}, 0, 0, createObject},
      {"prim::Enter", {}, 1, 1, enterOrExit},
      {"prim::Exit", {}, 1, 1, enterOrExit},
      {"aten::is_grad_enabled", {}, 0, 0, [](C call) { return Items{Item::of(Scalar(call.state.isGradientEnabled))}; }},
      {"aten::set_grad_enabled",
       {},
       1,
       1,
       [](C call) { return call.state.isGradientEnabled = call.integer(0), Items(); }},
      {"prim::Uninitialized", {}, 0, 0, [](C) { return Items{{.kind = Kind::Unset}}; }},
      {"aten::__is__", {}, 2, 2, [](C call) { return Items{isSame(call, true)}; }},
      {"aten::__isnot__", {}, 2, 2, [](C call) { return Items{isSame(call, false)}; }},
      {"prim::unchecked_cast", {}, 1, 1, narrow},
      {"prim::unchecked_unwrap_optional", {}, 1, 1, narrow},
      {"aten::_unwrap_optional", {}, 1, 1, unwrap},
      {"prim::isinstance", {}, 1, 1, isInstanceOfAny},
      {"prim::profile", {}, 0, 1, [](C call) { return Items(call.args); }},
      {"aten::format", Kind::String, 1, AnyNumber, formatText},
      {"aten::str", {}, 1, 1, [](C call) { return Items{Item::string(toText(call.state, call.args[0]))}; }},
      {"aten::add", Kind::String, 2, 2,
       [](C call) { return Items{Item::string(toText(call.state, call.args[0]) + toText(call.state, call.args[1]))}; }},
      {"aten::warn", {}, 1, 2, nothing},
      {"prim::Print", {}, 0, AnyNumber, nothing},
      {"prim::RaiseException", {}, 0, 2, raiseException},
      {"aten::wait", {}, 1, 1, wait},
  };
  return Table;
}

} // namespace gradus::partial
