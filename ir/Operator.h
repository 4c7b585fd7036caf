#pragma once

#include "ir/Builder.h"
#include "ir/Schema.h"

namespace gradus {

/// An operator's row in the cast table of mixed precision.
enum class Autocast : uint8_t {
  Follow, ///< Not cast: runs in its operands' type.
  Lower,  ///< Floating operands are cast to the low precision.
  Fp32,   ///< Floating operands are cast to `Float`.
  Widest, ///< Floating operands are cast to the widest among them.
  Norm,   ///< As `Fp32`, unless the level lowers norms too.
  Loss,   ///< As `Fp32`, at every level.
};

enum class Differentiability : uint8_t {
  Differentiable, ///< By its rules, or else through its body.
  NotNeeded,      ///< Its results are constants to autodiff.
  Forbidden,      ///< A gradient that reaches it is an error.
};

/// Whether a result that the schema marks `Tensor(a)` shares storage with its argument.
enum class Aliasing : uint8_t {
  Always,
  IfStridesAllow,  ///< Else a copy: `reshape`, `flatten`.
  IfStridesMatch,  ///< If the argument already has the memory format asked for: `contiguous`.
  IfBodyIsIdentity ///< If the body returns its argument: `to`, `type_as`, `dropout` in evaluation.
};

/// A function of an operator's arguments, in schema order, with the C++ types erased (`ir/OpSet.h`).
template <class Result> using Rule = std::function<Result(Builder &, ArrayRef<Arg>)>;

/// One overload of an operator.
class Operator {
public:
  enum class Kind : uint8_t {
    /// A formula that `specialize` expands. Its body is also its shape rule and its gradient.
    Composite,
    /// A formula that stays one node until `decompose`, for its own gradient or for a pass that looks for it.
    Function,
    /// What backends implement.
    Primitive,
  };

  Kind kind = Kind::Composite;
  Primitive primitive = Primitive::None;
  /// A function or a primitive has its tensors as operands, and its keyword-only arguments as attributes. A `SymInt`
  /// that is no constant is None in the attribute, and an operand after the tensors.
  Schema schema;
  std::string doc;
  StringRef family;
  Autocast autocast = Autocast::Follow;
  Differentiability differentiability = Differentiability::Differentiable;
  Aliasing aliasing = Aliasing::Always;
  /// Stays even when nothing uses its results.
  bool hasEffect = false;
  bool isRandom = false;

  Rule<Arg> body;
  /// A primitive's result type.
  Rule<Type> shape;
  /// By argument; empty where there is none. Takes the incoming gradient, the result, then the arguments.
  std::vector<Rule<Arg>> gradientRules;
  /// In place of those: takes a list of gradients, a list of results, then the arguments; gives one `Val` or None for
  /// each tensor operand.
  Rule<Arg> jointGradientRule;

  /// For a derived in-place or `out=` form, which has no body: the operator that computes the values, from the same
  /// arguments less the `out` ones. `specialize` stores its results into the arguments marked as written.
  const Operator *functional = nullptr;
  /// What is wrong with this entry, such as a lambda that does not fit the schema. A test keeps it empty.
  std::string defect;

  StringRef name() const { return schema.name; }
  /// The gradient for each operand of `node`, which applies this operator; null where there is none or `wanted` is
  /// false.
  Vals gradients(Builder &builder, const Node &node, const Vals &incoming, ArrayRef<bool> wanted) const;
};

/// Every operator, in the order of definition.
ArrayRef<const Operator *> allOperators();
/// The overloads of `aten::add`; empty if the name is unknown.
ArrayRef<const Operator *> overloadsOf(StringRef name);
/// The overload that fits with the fewest conversions, the earliest among equals; null if none fits.
const Operator *resolveOverload(StringRef name, ArrayRef<Type> argumentTypes);
const Operator &operatorOf(Primitive primitive);

} // namespace gradus
