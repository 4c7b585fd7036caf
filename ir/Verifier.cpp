#include "ir/Verifier.h"

#include "ir/verify/Checks.h"

#include "llvm/ADT/DenseSet.h"

namespace gradus {
namespace {

class Verifier {
public:
  void verify(const Block &block) {
    visible.insert(block.inputs().begin(), block.inputs().end());
    for (const Node &node : block.nodes()) {
      checkInputs(node);
      for (const Block *child : node.blocks()) {
        verify(*child);
        forget(*child);
      }
      if (node.subgraph)
        Verifier().verify(node.subgraph->body());
      checkStructure(node);
      checkCall(node);
      visible.insert(node.outputs().begin(), node.outputs().end());
    }
    checkInputs(block.terminator());
  }

private:
  /// The parser lets no such graph through, but a pass can make one. The value may be gone, so it is not read.
  void checkInputs(const Node &node) const {
    for (auto [index, input] : llvm::enumerate(node.inputs()))
      if (!input || !visible.contains(input))
        reject(node, "input {0} is not defined before this node, in its block or one around it", index);
  }

  void forget(const Block &block) {
    for (const Value *input : block.inputs())
      visible.erase(input);
    for (const Node &node : block.nodes())
      for (const Value *output : node.outputs())
        visible.erase(output);
  }

  llvm::DenseSet<const Value *> visible;
};

} // namespace

Error verify(const Graph &graph) {
  return guarded([&] { Verifier().verify(graph.body()); });
}

} // namespace gradus
