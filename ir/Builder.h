#pragma once

#include "ir/Arg.h"

#include <functional>

namespace gradus {

/// Appends the nodes of a specialized graph: tensors of known element type and rank, `gradus::` operators whose other
/// arguments are attributes, `prim::Constant`, `prim::If` and `prim::Loop`. Bad input throws a `Diagnostic`.
class Builder {
public:
  /// Where nodes go, and what they and any failure are attributed to. Save it and assign it to come back.
  struct Cursor {
    Block *block = nullptr;
    Node *before = nullptr; ///< Null for the block's end.
    Location location;
    StringRef scope;
    StringRef subject; ///< The user's operator, which a failure names.
  } cursor;

  /// What only `specialize` can give a formula.
  struct Effects {
    /// A 0-d `Long` that differs for every call, loop trip, step and seed.
    std::function<Val()> randomKey;
    /// Stores `value` into the argument `target`, which the schema marks as written.
    std::function<void(Val target, Val value)> assign;
  } effects;

  /// How many ranks will share out the batch, for formulas that choose their way by its size.
  int64_t ranks = 1;

  explicit Builder(Block &block) { cursor.block = &block; }
  Builder(const Builder &) = delete;
  Builder &operator=(const Builder &) = delete;

  /// Goes before `node`, and takes over its location and scope.
  void moveBefore(Node &node);
  Val operator[](Value *value) { return {*this, value}; }

  Val constant(Tensor tensor);
  /// A 0-d tensor.
  Val constant(Scalar value, DType dtype);
  Val number(Scalar value);

  /// Applies an operator. A composite's body runs; a primitive or a function becomes one node. Missing trailing
  /// arguments take their defaults.
  Arg apply(const Operator &op, ArrayRef<Arg> args);
  /// Applies the overload of `name` that fits the arguments.
  Arg apply(StringRef name, ArrayRef<Arg> args);
  /// For operators with one tensor as their result.
  Val call(StringRef name, ArrayRef<Arg> args) { return *apply(name, args).val(); }

  /// The arguments of a primitive or a function, from its node's operands and attributes. `operands` replaces the
  /// node's own inputs. The node may come from the parser: what does not fit the schema fails.
  Arg::List argumentsOf(const Operator &op, const Node &node, ArrayRef<Val> operands);
  Arg::List argumentsOf(const Node &node);

  /// A node with nothing attached yet, for the operators that have blocks.
  Node &insert(Primitive primitive);
  /// `prim::If` on a 0-d `Bool`. Both branches yield the same element types and ranks.
  Vals branch(Val condition, function_ref<Vals()> whenTrue, function_ref<Vals()> whenFalse);
  /// `prim::Loop` on a 0-d `Long` and a 0-d `Bool`. `body` yields the next condition, then the next carried values.
  Vals loop(Val maxTrips, Val condition, const Vals &initial, function_ref<Vals(Val trip, const Vals &carried)> body);

  /// Throws an error at the cursor. Each of `mentioned` that the user declared gets a note with its type.
  [[noreturn]] void fail(const std::string &message, ArrayRef<Val> mentioned = {}) const;

private:
  Node &insert(const Operator &op);
  Arg emit(const Operator &op, ArrayRef<Arg> args);
  Vals buildInto(Block &block, function_ref<Vals()> build);
};

/// Fails with a `formatv` message: `fail(x, "{0} has {1} features", x, x.size(-1))`.
template <class... Ts> [[noreturn]] void fail(const Builder &builder, const char *text, const Ts &...values) {
  Vals mentioned;
  (
      [&] {
        if constexpr (std::same_as<Ts, Val>)
          mentioned.push_back(values);
      }(),
      ...);
  builder.fail(gradus::format(text, values...), mentioned);
}
template <class... Ts> [[noreturn]] void fail(Val context, const char *text, const Ts &...values) {
  fail(context.builder(), text, values...);
}

} // namespace gradus
