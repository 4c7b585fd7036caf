#include "passes/specialize/Rehearsal.h"

#include "ir/Evaluate.h"

namespace gradus::partial {

bool Rehearsal::isPossible(const Bindings &bindings) {
  return !bindings.useDeclaredTypes && bindings.values.contains(RandomKeyName) &&
         llvm::all_of(bindings.tensors.keys(), [&](StringRef name) { return bindings.values.contains(name); });
}

Tensor Rehearsal::lookUp(const Value *value) const {
  return !value->node() && value->block() == &body ? bindings.values.read(value->name) : values.lookup(value);
}

Tensor Rehearsal::valueOf(const Value *value) {
  for (auto next = lastRun ? std::next(lastRun->getIterator()) : body.nodes().begin(); next != body.nodes().end();
       ++next) {
    run(*next);
    lastRun = &*next;
  }
  return lookUp(value);
}

std::vector<Tensor> Rehearsal::run(const Block &block) {
  for (const Node &node : block.nodes())
    run(node);
  std::vector<Tensor> results;
  for (const Value *result : block.results())
    results.push_back(lookUp(result));
  return results;
}

void Rehearsal::run(const Node &node) {
  std::vector<Tensor> results = compute(node);
  for (auto [output, result] : llvm::zip(node.outputs(), results))
    values[output] = result;
}

std::vector<Tensor> Rehearsal::compute(const Node &node) {
  std::vector<Tensor> operands;
  for (const Value *input : node.inputs())
    operands.push_back(lookUp(input));
  switch (node.primitive()) {
  case Primitive::Constant: return {*node.output()->constantTensor()};
  case Primitive::Wait: return operands;
  case Primitive::If: return run(*node.blocks()[operands[0].get(0).toBool() ? 0 : 1]);
  case Primitive::Loop: {
    const Block &block = *node.blocks()[0];
    std::vector<Tensor> state(operands.begin() + 1, operands.end());
    for (int64_t trip = 0; trip < operands[0].get(0).toInt() && state[0].get(0).toBool(); ++trip) {
      state[0] = Tensor::full(DType::Long, {}, trip);
      for (auto [input, value] : llvm::zip(block.inputs(), state))
        values[input] = value;
      state = run(block);
    }
    return {state.begin() + 1, state.end()};
  }
  case Primitive::None: {
    Block formula(body.graph());
    Builder builder(formula);
    builder.cursor.location = node.location;
    for (Val result : node.op()->body(builder, builder.argumentsOf(node)).vals())
      formula.terminator().addInput(result.value());
    return run(formula);
  }
  default: return {evaluate(node, operands)};
  }
}

} // namespace gradus::partial
