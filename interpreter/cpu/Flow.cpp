#include "interpreter/cpu/Flow.h"

#include "passes/kernels/Fuse.h"

#include "llvm/ADT/DenseSet.h"

#include <map>

namespace gradus {
namespace {

using runtime::Action;
using Actions = std::vector<Action>;
using Numbers = SmallVector<int32_t>;

int64_t bytesOf(const Value &value) { return product(value.type.sizes()) * byteSize(value.type.dtype()); }

class FlowPlanner {
public:
  explicit FlowPlanner(TableWriter &tables) : tables(tables) {}

  Flow run(const Block &body) {
    for (const Value *input : body.inputs())
      variableOf[input] = addVariable(input, bytesOf(*input));
    for (const Value *result : body.results())
      flow.results.push_back(addVariable(nullptr, bytesOf(*result)));
    flow.actions = tables.add(planBlock(body, flow.results));
    return std::move(flow);
  }

private:
  int32_t addVariable(const Value *given, int64_t bytes) {
    flow.variables.push_back({given, bytes});
    return flow.variables.size() - 1;
  }

  /// Variables are used again, and not their memory, since a loop exchanges that among them.
  int32_t acquire(const Value &value) {
    Numbers &spare = released[bytesOf(value)];
    return spare.empty() ? addVariable(nullptr, bytesOf(value)) : spare.pop_back_val();
  }

  void release(int32_t variable) { released[flow.variables[variable].bytes].push_back(variable); }

  /// An output that a block yields already has the variable that it goes to.
  int32_t define(const Value &output) {
    if (!variableOf.contains(&output))
      variableOf[&output] = acquire(output);
    return variableOf[&output];
  }

  Action action(Action::Kind kind, int64_t number, ArrayRef<int32_t> operands) {
    return {kind, number, tables.add(operands)};
  }

  void copy(const Value &value, int32_t to, Actions &actions) {
    if (int32_t from = variableOf.at(&value); from != to && bytesOf(value))
      actions.push_back(action(Action::Copy, bytesOf(value), {from, to}));
  }

  /// Leaves the block's results in `destinations`.
  Actions planBlock(const Block &block, ArrayRef<int32_t> destinations) {
    // The values that have a variable of their own, by the last node that needs them.
    llvm::DenseMap<const Node *, SmallVector<const Value *>> dying;
    llvm::DenseSet<const Value *> seen;
    auto isComputedHere = [&](const Value *value) {
      return value->node() && value->block() == &block && !value->constantTensor();
    };
    auto useIn = [&](const Node &node, ArrayRef<Value *> values) {
      for (const Value *value : values)
        if (isComputedHere(value) && seen.insert(value).second)
          dying[&node].push_back(value);
    };
    for (auto [result, destination] : llvm::zip_equal(block.results(), destinations))
      if (isComputedHere(result) && result->primitive() != Primitive::Loop && seen.insert(result).second)
        variableOf[result] = destination;
    useIn(block.terminator(), block.results());
    for (const Node &node : llvm::reverse(block.nodes())) {
      useIn(node, node.outputs());
      SmallVector<Value *> captured = node.capturedValues(&captures);
      useIn(node, captured);
      captures[&node] = std::move(captured);
    }

    Actions actions;
    auto releaseAfter = [&](const Node &node) {
      for (const Value *value : dying.lookup(&node))
        release(variableOf.at(value));
    };
    for (const Node &node : block.nodes()) {
      switch (node.primitive()) {
      case Primitive::Constant: variableOf[node.output()] = addVariable(node.output(), bytesOf(*node.output())); break;
      case Primitive::If: planBranch(node, actions); break;
      case Primitive::Loop: planLoop(node, actions); break;
      default: planRegion(node, actions);
      }
      releaseAfter(node);
    }
    for (auto [result, destination] : llvm::zip(block.results(), destinations))
      copy(*result, destination, actions);
    releaseAfter(block.terminator());
    return actions;
  }

  void planRegion(const Node &node, Actions &actions) {
    Numbers operands;
    for (const Value *value : captures[&node])
      operands.push_back(variableOf.at(value));
    for (const Value *output : node.outputs())
      operands.push_back(define(*output));
    actions.push_back(action(Action::Run, flow.regions.size(), operands));
    flow.regions.push_back(&node);
  }

  void planBranch(const Node &node, Actions &actions) {
    Numbers outputs;
    for (const Value *output : node.outputs())
      outputs.push_back(define(*output));
    Action branch = action(Action::If, 0, variableOf.at(node.input(0)));
    for (auto [planned, block] : llvm::zip(branch.blocks, node.blocks()))
      planned = tables.add(planBlock(*block, outputs));
    actions.push_back(branch);
  }

  /// The condition is carried as the other values are. A trip reads each from one variable and leaves it in another,
  /// and the two then exchange their memory.
  void planLoop(const Node &node, Actions &actions) {
    const Block &body = *node.blocks()[0];
    Numbers current, next;
    for (const Value *initial : node.inputs().drop_front()) {
      current.push_back(acquire(*initial));
      next.push_back(acquire(*initial));
      copy(*initial, current.back(), actions);
    }
    int32_t trip = variableOf[body.inputs()[0]] = acquire(*body.inputs()[0]);
    for (auto [input, output, variable] :
         llvm::zip(body.inputs().drop_front(), node.outputs(), llvm::drop_begin(current))) {
      variableOf[input] = variable;
      variableOf[output] = variable;
    }
    Actions inside = planBlock(body, next);
    for (auto [read, written] : llvm::zip(current, next)) {
      inside.push_back(action(Action::Swap, 0, {read, written}));
      release(written);
    }
    actions.push_back(action(Action::Loop, 0, {variableOf.at(node.input(0)), current[0], trip}));
    actions.back().blocks[0] = tables.add(inside);
    release(current[0]);
    release(trip);
  }

  TableWriter &tables;
  Flow flow;
  llvm::DenseMap<const Value *, int32_t> variableOf;
  KnownCaptures captures;
  std::map<int64_t, Numbers> released; ///< By size.
};

const Node *findFallback(const Block &block) {
  auto isStatic = [](const Value *value) { return value->type.isStatic(); };
  for (const Node &node : block.nodes()) {
    if (isRegion(node) || node.primitive() == Primitive::Constant)
      continue;
    for (const Block *nested : node.blocks())
      if (const Node *found = findFallback(*nested))
        return found;
    bool isControl = node.primitive() == Primitive::If || node.primitive() == Primitive::Loop;
    if (!isControl || !llvm::all_of(node.outputs(), isStatic))
      return &node;
  }
  return llvm::all_of(block.results(), isStatic) ? nullptr : &block.terminator();
}

} // namespace

const Node *findFallback(const Graph &graph) { return findFallback(graph.body()); }

Flow planFlow(const Graph &graph, TableWriter &tables) { return FlowPlanner(tables).run(graph.body()); }

} // namespace gradus
