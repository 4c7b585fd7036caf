#pragma once

#include "passes/Specialize.h"

namespace gradus::partial {

/// Runs the new body on the actual inputs while it is built, so that nothing is left for the data to decide.
class Rehearsal {
public:
  Rehearsal(const Block &body, const Bindings &bindings) : body(body), bindings(bindings) {}

  /// Whether the bindings hold every input of a graph that runs once.
  static bool isPossible(const Bindings &bindings);

  Tensor valueOf(const Value *value);

private:
  Tensor lookUp(const Value *value) const;
  std::vector<Tensor> run(const Block &block);
  std::vector<Tensor> compute(const Node &node);
  void run(const Node &node);

  const Block &body;
  const Bindings &bindings;
  const Node *lastRun = nullptr;
  llvm::DenseMap<const Value *, Tensor> values;
};

} // namespace gradus::partial
