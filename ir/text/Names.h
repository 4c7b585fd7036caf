#pragma once

#include "ir/Graph.h"

namespace gradus {

/// A name for each value of one graph, subgraphs aside, that no other has. The first value with a name keeps it, so the
/// graph's inputs do; a later one gets a suffix, and one without a name gets a number.
class UniqueNames {
public:
  explicit UniqueNames(const Graph &graph);

  StringRef operator[](const Value *value) const;

private:
  llvm::DenseMap<const Value *, std::string> renamed;
};

/// Prints `%name`, in quotes if the name holds punctuation that would end it.
void printName(raw_ostream &out, StringRef name);

} // namespace gradus
