#include "passes/specialize/Outline.h"

#include "ir/Primitives.h"

namespace gradus::partial {
namespace {

using Kind = Item::Kind;

const Outline &unset() {
  static const Outline Instance{.item = {.kind = Kind::Unset}};
  return Instance;
}

/// What an optional holds.
const Outline &payloadOf(const Outline &outline) {
  return outline.is(Kind::None) ? unset() : outline.is(Kind::Maybe) ? outline.parts[0] : outline;
}

bool isPythonNumber(const Outline &outline) {
  return outline.is(Kind::Constant) || (outline.is(Kind::Value) && outline.item.value.isNumber());
}

/// Mixed precision may lower a value on one path only; such a value stays wide.
std::optional<Type> commonType(const Type &a, const Type &b) {
  bool isCast = (isLowPrecision(a.dtype()) || isLowPrecision(b.dtype())) &&
                promoteTypes(a.dtype(), b.dtype()) == DType::Float && isFloating(a.dtype()) && isFloating(b.dtype());
  if (a.rank() != b.rank() || (a.dtype() != b.dtype() && !isCast))
    return std::nullopt;
  Ints sizes(a.sizes());
  for (auto [size, other] : llvm::zip(sizes, b.sizes()))
    size = size == other ? size : Dynamic;
  return Type::tensor(promoteTypes(a.dtype(), b.dtype()), sizes);
}

void addOrigins(Outline &to, const Outline &from) {
  for (Cell *cell : from.origins)
    if (!llvm::is_contained(to.origins, cell))
      to.origins.push_back(cell);
}

std::string describe(const Outline &outline) {
  if (outline.is(Kind::Tuple))
    return gradus::format("a sequence of {0} items", outline.parts.size());
  return outline.type.isRanked() ? gradus::format("{0}", outline.type) : outline.item.describe().str();
}

} // namespace

Outline Outliner::capture(const Item &item, const Block *inner, int depth) {
  heap.spend(1);
  if (depth > MaxNesting)
    fail(builder, "lists and tuples are nested more than {0} deep", MaxNesting);
  auto isOutside = [&](Region region) { return !inner || region != heap.current(); };
  Outline outline{.item = item, .isFixed = true};
  switch (item.kind) {
  case Kind::Constant: outline.type = Type::tensor(item.scalar.dtype(), {}); break;
  case Kind::Value:
  case Kind::Stack:
    outline.type = item.value.type();
    outline.isFixed = item.value.value()->block() != inner;
    if (item.cell && item.cell->contents.is(Kind::Unknown))
      return {.item = item.cell->contents};
    if (item.cell)
      outline.origins = {item.cell};
    break;
  case Kind::Tensor: {
    TensorObject &tensor = Tensors::of(item);
    if (!tensors.isKnown(tensor))
      return {.item = tensor.storage->contents};
    outline.item.tensor = &tensor;
    outline.item.value = tensors.read(tensor);
    outline.type = outline.item.value.type();
    outline.isFixed = isOutside(tensor.region);
    outline.origins = {tensor.storage};
    break;
  }
  case Kind::List:
  case Kind::Dict:
  case Kind::Object:
    outline.parts = {capture(item.cell->contents, inner, depth + 1)};
    outline.isFixed = isOutside(item.cell->region);
    outline.origins = {item.cell};
    break;
  case Kind::Tuple:
  case Kind::Maybe:
    for (const Item &part : item.parts())
      outline.parts.push_back(capture(part, inner, depth + 1));
    outline.isFixed = false;
    break;
  case Kind::Future: return capture(item.parts()[0], inner, depth + 1);
  default: break;
  }
  return outline;
}

Outline Outliner::unknown(const Outline &a, const Outline &b) const {
  return {.item = Item::unknown(
              gradus::format("after the branch or loop on line {0}, a value that is used here is {1} or {2} depending "
                             "on the data, and no one tensor can hold both",
                             builder.cursor.location.line, describe(a), describe(b)))};
}

Outline Outliner::mergeLeaves(const Outline &a, const Outline &b) const {
  std::optional<Type> type = commonType(a.type, b.type);
  if (!type)
    return unknown(a, b);
  Outline merged{.item = a.item, .type = *type, .origins = a.origins};
  addOrigins(merged, b);
  bool isNumber =
      a.is(Kind::Tensor) ? a.item.value.isNumber() && b.item.value.isNumber() : isPythonNumber(a) && isPythonNumber(b);
  merged.item.kind = a.is(Kind::Constant) ? Kind::Value : a.item.kind;
  merged.item.value = Val(builder, nullptr, isNumber);
  return merged;
}

Outline Outliner::mergeAsStack(const Outline &a, const Outline &b) const {
  Outline stack{.item = {.kind = Kind::Stack}};
  std::optional<Type> element;
  auto include = [&](const Outline &part, const Type &type, bool isNumber) {
    bool fits = !element || (element->sizes() == type.sizes() && stack.item.value.isNumber() == isNumber);
    element = fits && type.isStatic() ? commonType(element.value_or(type), type) : std::nullopt;
    stack.item.value = Val(builder, nullptr, isNumber);
    addOrigins(stack, part);
    return element.has_value();
  };
  for (const Outline *side : {&a, &b}) {
    if (side->is(Kind::Stack) &&
        !include(*side, Type::tensor(side->type.dtype(), side->type.sizes().drop_front()), side->item.value.isNumber()))
      return unknown(a, b);
    for (const Outline &part : side->parts)
      if (!(part.is(Kind::Tensor) || isPythonNumber(part)) || !include(part, part.type, isPythonNumber(part)))
        return unknown(a, b);
  }
  Ints sizes = {Dynamic};
  llvm::append_range(sizes, element->sizes());
  stack.type = Type::tensor(element->dtype(), sizes);
  return stack;
}

Outline Outliner::merge(const Outline &a, const Outline &b) const {
  if (b.is(Kind::Unset) || a.is(Kind::Unknown) || (a.isFixed && b.isFixed && a.item.isSameAs(b.item)))
    return a;
  if (a.is(Kind::Unset) || b.is(Kind::Unknown))
    return b;
  auto either = [&](Kind kind) { return a.is(kind) || b.is(kind); };
  if (either(Kind::None) || either(Kind::Maybe))
    return {.item = {.kind = Kind::Maybe}, .parts = {merge(payloadOf(a), payloadOf(b))}};
  if ((a.item.isNumber() && b.item.isNumber()) || (a.is(Kind::Tensor) && b.is(Kind::Tensor)))
    return mergeLeaves(a, b);
  auto isSequence = [](const Outline &outline) { return outline.is(Kind::Tuple) || outline.is(Kind::Stack); };
  if (isSequence(a) && isSequence(b) && (either(Kind::Stack) || a.parts.size() != b.parts.size()))
    return mergeAsStack(a, b);
  if (a.item.kind != b.item.kind || a.is(Kind::String) || a.is(Kind::Module))
    return unknown(a, b);

  Outline merged{.item = a.item, .origins = a.origins};
  addOrigins(merged, b);
  for (auto [left, right] : llvm::zip(a.parts, b.parts))
    merged.parts.push_back(merge(left, right));
  return merged;
}

bool Outliner::isStable(const Outline &former, const Outline &merged) const {
  // The cells of a region that has ended are new in every attempt.
  auto isNew = [&](Cell *cell) { return heap.isOpen(cell->region) && !llvm::is_contained(former.origins, cell); };
  return former.item.kind == merged.item.kind && former.isFixed == merged.isFixed && former.type == merged.type &&
         former.item.value.isNumber() == merged.item.value.isNumber() && llvm::none_of(merged.origins, isNew) &&
         llvm::all_of_zip(former.parts, merged.parts,
                          [&](const Outline &a, const Outline &b) { return isStable(a, b); });
}

bool Outliner::aliasesOutside(const Outline &outline) const {
  return !outline.isFixed && (llvm::any_of(outline.origins, [&](Cell *cell) { return heap.isOpen(cell->region); }) ||
                              llvm::any_of(outline.parts, [&](const Outline &part) { return aliasesOutside(part); }));
}

Val Outliner::flattenLeaf(const Type &type, const Outline &captured) {
  if (captured.is(Kind::Constant))
    return builder.constant(captured.item.scalar, type.dtype());
  if (captured.is(Kind::Unset) || (captured.is(Kind::Tuple) && captured.parts.empty())) {
    Ints sizes(type.sizes());
    std::replace(sizes.begin(), sizes.end(), Dynamic, int64_t{0});
    return full(builder, toDims(sizes), 0, type.dtype());
  }
  if (!captured.is(Kind::Tuple))
    return convert(captured.item.value, type.dtype());
  Vals rows;
  for (const Outline &part : captured.parts)
    rows.push_back(unsqueeze(flattenLeaf(type, part), 0));
  return concat(rows, 0);
}

void Outliner::flatten(const Outline &common, const Outline &captured, Vals &flat) {
  if (common.isFixed)
    return;
  bool isUnset = captured.is(Kind::Unset);
  if (common.type.isRanked()) {
    flat.push_back(flattenLeaf(common.type, captured));
  } else if (common.is(Kind::Maybe)) {
    flat.push_back(captured.is(Kind::Maybe) ? captured.item.value : builder.number(!captured.is(Kind::None)));
    flatten(common.parts[0], payloadOf(captured), flat);
  } else {
    for (auto [index, part] : llvm::enumerate(common.parts))
      flatten(part, isUnset ? captured : captured.parts[index], flat);
  }
}

Item Outliner::rebuild(const Outline &common, function_ref<Value *(const Type &)> nextValue) {
  if (common.isFixed || common.is(Kind::Unknown) || common.is(Kind::Unset))
    return common.item;
  auto linked = [&](Cell &cell, const Outline &outline) {
    for (Cell *origin : outline.origins)
      heap.addOrigin(cell, *origin);
    return &cell;
  };
  if (common.type.isRanked()) {
    Val value(builder, nextValue(common.type), common.item.value.isNumber());
    if (common.is(Kind::Tensor)) {
      TensorObject &tensor =
          tensors.create(value, Layout::dense(value.type(), common.item.tensor->layout.order()), heap.current());
      linked(*tensor.storage, common);
      return Item::of(tensor);
    }
    // A stack holds copies. Its cell becomes unknown if one of the tensors that it was made from changes.
    Cell *elements = common.is(Kind::Stack) ? linked(heap.allocate({}), common) : nullptr;
    return {.kind = common.item.kind, .value = value, .cell = elements};
  }
  Val flag = common.is(Kind::Maybe) ? Val(builder, nextValue(Type::tensor(DType::Bool, {})), true) : Val();
  Items parts;
  for (const Outline &part : common.parts)
    parts.push_back(rebuild(part, nextValue));
  if (common.item.cell)
    return {.kind = common.item.kind, .cell = linked(heap.allocate(parts[0]), common), .text = common.item.text};
  Item item = Item::tuple(std::move(parts), common.item.kind);
  item.value = flag;
  return item;
}

} // namespace gradus::partial
