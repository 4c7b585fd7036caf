#pragma once

#include "ir/Graph.h"
#include "ir/Schema.h"

#include "llvm/ADT/StringMap.h"

namespace gradus {

/// What one overload meant up to some version, as a graph of current operators.
struct Upgrader {
  std::string name; ///< `div_Tensor_0_3`
  int64_t lastVersion;
  /// The overload as it was then.
  Schema schema;
  /// Has an input for each of the schema's arguments, and a result for each of its results.
  std::shared_ptr<const Graph> body;
};

/// A set of upgraders. It is a value: adding to one registry changes no other.
class UpgraderRegistry {
public:
  /// PyTorch's upgraders.
  static UpgraderRegistry builtin();

  /// Adds the upgraders in a text of the form that `docs/upgraders.md` gives, or fails and adds none.
  Error add(Source source);

  /// The upgraders of `aten::div`, oldest first.
  ArrayRef<Upgrader> of(StringRef operatorName) const;
  /// The upgrader for `node` in a graph of `version`; null if the node means today what it meant then.
  const Upgrader *choose(const Node &node, int64_t version) const;

private:
  llvm::StringMap<std::vector<Upgrader>> byOperator;
};

} // namespace gradus
