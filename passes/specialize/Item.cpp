#include "passes/specialize/Item.h"

namespace gradus::partial {

Item Item::tuple(Items parts, Kind kind) {
  int deepest = 0;
  for (const Item &part : parts)
    deepest = std::max(deepest, part.depth);
  return {.kind = kind, .depth = deepest + 1, .sharedParts = std::make_shared<Items>(std::move(parts))};
}

Items &Item::editParts() {
  if (sharedParts.use_count() > 1)
    sharedParts = std::make_shared<Items>(*sharedParts);
  return *sharedParts;
}

bool Item::isSameAs(const Item &other) const {
  if (kind != other.kind)
    return false;
  if (is(Kind::Tensor))
    return tensor == other.tensor;
  return scalar == other.scalar && value.value() == other.value.value() && cell == other.cell && text == other.text &&
         sharedParts == other.sharedParts;
}

StringRef Item::describe() const {
  switch (kind) {
  case Kind::None: return "None";
  case Kind::Unset: return "an uninitialized value";
  case Kind::Unknown: return "a value that the data decide";
  case Kind::Constant:
  case Kind::Value: return "a number";
  case Kind::Tensor: return "a tensor";
  case Kind::String: return "a string";
  case Kind::Module: return "a module";
  case Kind::Tuple: return "a tuple";
  case Kind::Stack:
  case Kind::List: return "a list";
  case Kind::Dict: return "a dict";
  case Kind::Object: return "an object";
  case Kind::Maybe: return "a value that is None or not depending on the data";
  case Kind::Future: return "a future";
  }
  llvm_unreachable("every kind is described");
}

std::optional<DType> numberType(const Type &type) {
  for (DType dtype : {DType::Bool, DType::Long, DType::Double})
    if (type.kind() == Type::number(dtype).kind())
      return dtype;
  return std::nullopt;
}

} // namespace gradus::partial
