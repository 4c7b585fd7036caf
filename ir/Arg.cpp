#include "ir/Arg.h"

namespace gradus {

Arg::Arg(Val value) {
  if (value)
    content = value;
}

Arg::Arg(const Dim &dim) : Arg(dim.isStatic() ? Arg(dim.constant()) : Arg(dim.dynamic())) {}

std::optional<Arg> Arg::of(const Literal &literal) {
  if (literal.isNone())
    return Arg();
  if (literal.scalar())
    return Arg(*literal.scalar());
  if (literal.string())
    return Arg(*literal.string());
  if (!literal.sequence() || literal.sequence()->kind == Literal::Sequence::Dict)
    return std::nullopt;
  List items;
  for (const Literal &item : literal.sequence()->items) {
    std::optional<Arg> converted = of(item);
    if (!converted)
      return std::nullopt;
    items.push_back(std::move(*converted));
  }
  return Arg(std::move(items));
}

static Type elementType(const Arg::List &items) {
  using Kind = Type::Kind;
  std::optional<Type> common;
  bool hasNone = false;
  for (const Arg &item : items) {
    Type type = item.type();
    if (item.isNone())
      hasNone = true;
    else if (!common || type.is(Kind::Tensor) || (type.is(Kind::Float) && !common->is(Kind::Tensor)))
      common = type;
  }
  Type element = common.value_or(Type(Kind::Any));
  return hasNone ? Type(Kind::Optional, {element}) : element;
}

Type Arg::type() const {
  if (scalar())
    return Type::number(scalar()->dtype());
  if (val())
    return val()->isNumber() ? Type::number(val()->dtype()) : val()->type();
  if (list())
    return Type(Type::Kind::List, {elementType(*list())});
  return Type(string() ? Type::Kind::Str : Type::Kind::None);
}

Vals Arg::vals() const {
  Vals all;
  if (val())
    all.push_back(*val());
  if (list())
    for (const Arg &item : *list())
      llvm::append_range(all, item.vals());
  return all;
}

} // namespace gradus
