#pragma once

#include "ir/Literal.h"

namespace gradus {

/// An argument or a result in a schema.
struct Parameter {
  std::string name;
  /// `ScalarType`, `Layout`, `MemoryFormat` and `SymInt` are `int`; `Dimname` is `str`.
  Type type;
  std::optional<Literal> defaultValue;
  /// The N of `int[N]`: a single number stands for N of them.
  int64_t fixedLength = 0;
  bool isSymbolic = false; ///< `SymInt`: may be known only when the graph runs.
  bool isKeywordOnly = false;
  bool isAliased = false; ///< `Tensor(a)`: a result that has the mark too is a view of this argument.
  bool isWritten = false; ///< `Tensor(a!)`.
};

/// An operator's signature, in PyTorch's notation: `aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) ->
/// Tensor`.
struct Schema {
  std::string text;
  std::string name;     ///< `aten::add`
  std::string overload; ///< `Tensor`
  std::vector<Parameter> arguments;
  std::vector<Parameter> results;

  static Expected<Schema> parse(StringRef text);

  /// How many implicit conversions a call with these argument types needs (a number for a tensor, an `int` for a
  /// `float` or a list, a tensor for a number), or nothing if it does not fit. Trailing defaults may be left out.
  std::optional<int> mismatch(ArrayRef<Type> types) const;
};

} // namespace gradus
