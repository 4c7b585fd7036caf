#pragma once

#include "passes/specialize/Specializer.h"

namespace gradus::partial {

/// One use of a built-in operator.
struct Call {
  Specializer &state;
  const Node &node;
  ArrayRef<Item> args;

  /// An argument that must be known now.
  int64_t integer(size_t index) const { return state.expect(args[index], Item::Kind::Constant).scalar.toInt(); }
  /// The same, where None or nothing may be given.
  std::optional<int64_t> optionalInteger(size_t index) const {
    return index < args.size() && !args[index].is(Item::Kind::None) ? std::optional(integer(index)) : std::nullopt;
  }
  TensorObject &tensor() const { return Tensors::of(args[0]); }
};

/// An operator that needs what a formula does not see: which object an item is, or what it holds. Each has an entry
/// without a body in `ir/ops/script`, for the operator reference.
struct Builtin {
  StringRef name;
  /// The kind of the first argument; other uses of the name are formulas.
  std::optional<Item::Kind> subject;
  size_t fewestArguments;
  size_t mostArguments;
  Items (*apply)(const Call &call);
};

inline constexpr size_t AnyNumber = -1;

ArrayRef<Builtin> listBuiltins();
ArrayRef<Builtin> dictBuiltins();
ArrayRef<Builtin> objectBuiltins();
ArrayRef<Builtin> tensorBuiltins();

/// Null if none fits.
const Builtin *findBuiltin(StringRef name, ArrayRef<Item> args);

/// Python's `==`, on what is known now.
bool areEqual(Specializer &state, const Item &a, const Item &b, int depth = 0);
/// The place of a key's value among the keys and values of a dict or an object.
std::optional<size_t> findKey(Specializer &state, const Item &dict, const Item &key);
void setKey(Specializer &state, const Item &dict, const Item &key, const Item &value);
/// As Python prints it. What the data decide is `?`.
std::string toText(Specializer &state, const Item &item, int depth = 0);

} // namespace gradus::partial
