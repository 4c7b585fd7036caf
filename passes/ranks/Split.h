#pragma once

#include "ir/Graph.h"

namespace gradus {

/// Where the rows of the batch lie in a tensor: index i along `axis` belongs to row `i / inner % rows`.
struct Split {
  int64_t axis = 0;
  int64_t inner = 1;

  bool operator==(const Split &) const = default;
};

/// For each operand of a node: the split by which a rank needs only its own rows, or nothing if it needs all of it.
using OperandSplits = SmallVector<std::optional<Split>, 3>;

/// Tells which primitives and functions keep the rows of a batch apart. Each rule gives nothing for the others.
class SplitRules {
public:
  /// `rows` is at least 2.
  explicit SplitRules(int64_t rows) : rows(rows) {}

  bool fits(const Type &type, Split split) const;
  /// The split of a node's results, if each of their rows needs only the same row of the given operand.
  std::optional<Split> ofResult(const Node &node, unsigned operand, Split split) const;
  /// What a node reads to compute some rows of its result.
  std::optional<OperandSplits> ofOperands(const Node &node, Split result) const;
  /// The same for a node that combines all rows of the given operand, each independently of the others.
  std::optional<OperandSplits> ofTerms(const Node &node, unsigned operand, Split split) const;

private:
  std::optional<Split> reshaped(Split split, const Type &from, const Type &to) const;
  std::optional<OperandSplits> checked(const Node &node, OperandSplits splits) const;

  int64_t rows;
};

/// Whether `SplitRules` knows a function, which then stays whole for the backend.
bool hasSplitRules(const Node &function);

} // namespace gradus
