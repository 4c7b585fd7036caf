#include "passes/kernels/Fuse.h"

#include "ir/Operator.h"
#include "ir/ops/training/Collectives.h"
#include "passes/kernels/Clusters.h"
#include "passes/kernels/NodeKinds.h"

namespace gradus {
namespace {

bool hasOrder(const Value &value, ArrayRef<int64_t> strides) {
  ArrayRef<int64_t> sizes = value.type.sizes();
  return Runs(sizes, denseStrides(sizes, orderOf(sizes, stridesOf(value)))) ==
         Runs(sizes, denseStrides(sizes, orderOf(sizes, strides)));
}

class Fuser {
public:
  Fuser(Block &body, const StateLayouts &state) : body(body), state(state) {}

  void run() {
    isolateState();
    for (auto [index, result] : llvm::enumerate(body.results()))
      if (result->type.isStatic() && (!result->node() || result->constantTensor()))
        body.terminator().setInput(index, rowMajorCopy(*result, body, nullptr).output());
    for (Node &node : body.nodes())
      if (node.primitive() == Primitive::Write)
        writes.push_back(&node);
    if (!llvm::all_of(writes, [](const Node *write) { return write->input(1)->type.isStatic(); }))
      writes.clear();
    fuseBlock(body);
  }

private:
  static Node &rowMajorCopy(Value &value, Block &block, Node *before) {
    return insertCopy(value, rowMajorStrides(value.type.sizes()), block, before);
  }

  /// Only kernels know the state's layouts, and nothing else may keep a tensor that a write will change.
  void isolateState() {
    for (Value *input : body.inputs()) {
      auto layout = state.find(input->name);
      if (layout == state.end())
        continue;
      for (Use use : SmallVector<Use>(input->uses())) {
        Node &user = *use.user;
        bool readsInPlace = user.primitive() == Primitive::Gather && layout->second->isRowMajor(input->type.sizes());
        if (!isCompilable(user) && !readsInPlace && !(user.primitive() == Primitive::Write && use.index == 0))
          user.setInput(use.index, rowMajorCopy(*input, *user.parent(), &user).output());
      }
    }
  }

  void fuseBlock(Block &block) {
    std::vector<Node *> run;
    for (Node &node : block.nodes()) {
      if (isCompilable(node)) {
        run.push_back(&node);
      } else if (node.primitive() != Primitive::Constant && (node.primitive() != Primitive::Write || writes.empty())) {
        fuseRun(std::exchange(run, {}), block, &node, {});
        for (Block *nested : node.blocks())
          fuseBlock(*nested);
      }
    }
    fuseRun(std::move(run), block, nullptr, &block == &body ? ArrayRef(writes) : ArrayRef<Node *>());
    // Kernels have their own copies of small constants.
    for (Node &node : llvm::make_early_inc_range(block.nodes()))
      if (node.primitive() == Primitive::Constant && node.output()->uses().empty())
        node.erase();
  }

  /// Gives each value that leaves the run, and each that is written, a node of its own that has the layout for that.
  static ValueSet prepareExits(std::vector<Node *> &run, Block &block, Node *before, ArrayRef<Node *> runWrites,
                               SmallVector<Value *> &exits) {
    llvm::DenseSet<const Node *> inside(run.begin(), run.end());
    inside.insert(runWrites.begin(), runWrites.end());
    ValueSet needed;
    auto withOrder = [&](Value &value, const Ints &strides) {
      Value *own = &value;
      if (!inside.contains(value.node()) || isView(value.primitive()) || isCollective(*value.node()) ||
          !hasOrder(value, strides) || needed.contains(&value))
        own = run.emplace_back(&insertCopy(value, strides, block, before))->output();
      needed.insert(own);
      return own;
    };
    for (size_t index = 0, count = run.size(); index < count; ++index) {
      Value &value = *run[index]->output();
      SmallVector<Use> outside(
          llvm::make_filter_range(value.uses(), [&](Use use) { return !inside.contains(use.user); }));
      if (outside.empty())
        continue;
      exits.push_back(withOrder(value, rowMajorStrides(value.type.sizes())));
      for (Use use : outside)
        use.user->setInput(use.index, exits.back());
    }
    for (Node *write : runWrites) {
      write->setInput(1, withOrder(*write->input(1), stridesOf(*write->input(0))));
      inside.insert(write->input(1)->node());
    }
    return needed;
  }

  static void emitKernel(const Cluster &cluster, Block &region, ValueMap &outer) {
    Node &kernel = region.insert(operatorOf(Primitive::Kernel));
    kernel.location = cluster.root->location;
    kernel.scope = cluster.root->scope;
    Block &block = kernel.addBlock();
    ValueMap local;
    for (const Node *node : cluster.nodes) {
      for (Value *input : node->inputs()) {
        if (local.contains(input))
          continue;
        if (isImmediate(*input))
          block.insertCopy(*input->node(), local);
        else if (Value *produced = outer.lookup(input))
          local[input] = produced;
      }
      block.insertCopy(*node, local);
    }
    for (Value *output : cluster.outputs) {
      block.terminator().addInput(local[output]);
      Value *result = outer[output] = kernel.addOutput(output->type);
      result->name = output->name;
      bool hasOwnGaps = isReduction(*output->node()) &&
                        Layout{stridesOf(*output)}.span(output->type.sizes()) > product(output->type.sizes());
      setStrides(*result, hasOwnGaps ? stridesOf(*output) : bufferStrides(output->type, stridesOf(*output)));
    }
  }

  static void fuseRun(std::vector<Node *> run, Block &block, Node *before, ArrayRef<Node *> runWrites) {
    if (run.empty() && runWrites.empty())
      return;
    SmallVector<Value *> exits;
    ValueSet needed = prepareExits(run, block, before, runWrites, exits), anchors = needed;
    chooseAnchors(run, anchors);

    Node &region = block.insert(operatorOf(Primitive::Kernel), before);
    region.setAttribute("region", Scalar(1));
    Block &inside = region.addBlock();
    ValueMap produced;
    for (const Cluster &cluster : formClusters(run, anchors, needed))
      emitKernel(cluster, inside, produced);
    for (Node *write : runWrites) {
      write->setInput(1, produced[write->input(1)]);
      setStrides(*write->input(1), stridesOf(*write->input(0)));
      write->moveTo(inside);
    }
    for (Value *exit : exits) {
      setStrides(*produced[exit], rowMajorStrides(exit->type.sizes()));
      inside.terminator().addInput(produced[exit]);
      Value *result = region.addOutput(exit->type.plain());
      result->name = exit->name;
      exit->replaceAllUsesWith(result);
    }
    for (Node *node : llvm::reverse(run))
      node->erase();
  }

  Block &body;
  const StateLayouts &state;
  /// Those that the last region does; empty if they are left to the interpreter.
  SmallVector<Node *> writes;
};

} // namespace

Node &insertCopy(Value &value, ArrayRef<int64_t> strides, Block &block, Node *before) {
  Node &copy = block.insert(operatorOf(Primitive::Copy), before);
  copy.location = value.node() ? value.node()->location : value.location;
  copy.scope = value.node() ? value.node()->scope : StringRef();
  copy.addInput(&value);
  setStrides(*copy.addOutput(value.type), strides);
  return copy;
}

Error fuse(Graph &graph, const StateLayouts &state) {
  return guarded([&] { Fuser(graph.body(), state).run(); });
}

} // namespace gradus
