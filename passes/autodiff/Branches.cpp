#include "passes/autodiff/Backward.h"

#include "llvm/Support/SaveAndRestore.h"

namespace gradus::differentiation {
namespace {

/// Recomputes and differentiates a block that has no inputs. Gives a gradient and a flag for each of `captures`.
Vals gradientsOfBlock(Context &context, const Block &block, ArrayRef<Gradient> incoming, ArrayRef<Value *> captures) {
  Backward inner(context);
  inner.recomputeAndSweep(block, {}, incoming);
  Vals results;
  for (Value *capture : captures) {
    Gradient gradient = inner.takeOrZeros(capture);
    results.insert(results.end(), {gradient.value, gradient.reached});
  }
  return results;
}

/// An output of a branch or a task, or the value from outside that all its blocks yield for it: a flag stays constant.
Val seenThrough(Val output) {
  const Node &node = *output.value()->node();
  unsigned index = output.value()->index();
  Value *yielded = node.blocks().front()->results()[index];
  bool isFromOutside = yielded == node.blocks().back()->results()[index] && yielded->block()->parent() != &node;
  return isFromOutside ? output.builder()[yielded] : output;
}

void addAll(Backward &backward, ArrayRef<Value *> captures, const Vals &results) {
  for (auto [index, capture] : llvm::enumerate(captures))
    backward.add(capture, {results[2 * index], seenThrough(results[2 * index + 1])});
}

} // namespace

void throughBranch(Backward &backward, const Node &node, ArrayRef<Gradient> incoming) {
  Context &context = backward.context;
  SmallVector<Value *> captures = context.activeCaptures(node);
  Vals results = context.builder.branch(
      context.builder[node.input(0)], [&] { return gradientsOfBlock(context, *node.blocks()[0], incoming, captures); },
      [&] { return gradientsOfBlock(context, *node.blocks()[1], incoming, captures); });
  addAll(backward, captures, results);
}

/// The gradient is a task too. It is awaited only where it is summed, so that those of several tasks run side by side.
void throughTask(Backward &backward, const Node &node, ArrayRef<Gradient> incoming) {
  Builder &builder = backward.context.builder;
  SmallVector<Value *> captures = backward.context.activeCaptures(node);
  Node &task = builder.insert(Primitive::Task);
  Block &block = task.addBlock();
  Vals results;
  {
    llvm::SaveAndRestore saved(builder.cursor);
    builder.cursor.block = &block;
    builder.cursor.before = nullptr;
    for (Val yielded : gradientsOfBlock(backward.context, *node.blocks()[0], incoming, captures)) {
      block.terminator().addInput(yielded.value());
      results.push_back(builder[task.addOutput(yielded.type())]);
    }
  }
  addAll(backward, captures, results);
}

} // namespace gradus::differentiation
