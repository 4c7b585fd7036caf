#include "passes/kernels/Clusters.h"

#include "ir/ops/training/Collectives.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/Strides.h"

#include "llvm/ADT/SetVector.h"

#include <deque>

namespace gradus {
namespace {

bool isMap(const Node &node) {
  return !isReduction(node) && !isCollective(node) && node.primitive() != Primitive::Check &&
         (node.primitive() < Primitive::Concat || node.primitive() == Primitive::Gather);
}

int64_t innermostOf(const Value &value) {
  return innermostAxis(value.type.sizes(),
                       denseStrides(value.type.sizes(), orderOf(value.type.sizes(), stridesOf(value))));
}

/// An anchor with all that is computed again for it.
struct Cone {
  std::vector<const Node *> nodes; ///< Operands first, the anchor last.
  llvm::SmallSetVector<Value *, 8> leaves;
};

struct Draft {
  const Node *root = nullptr;
  llvm::SetVector<const Node *> nodes;
  SmallVector<Value *> anchors;
  llvm::SmallSetVector<Draft *, 4> sources;
  /// Greater than that of every source, so a draft cannot depend on one of its own level or above.
  int level = 0;
  bool isRead = false;
  bool isEmitted = false;
  size_t visitedSources = 0;
  /// For a reduction: where each anchor's elements lie in the root's result.
  llvm::SmallDenseMap<const Value *, Runs, 2> spine;
};

class Clusterer {
public:
  Clusterer(ArrayRef<Node *> nodes, const ValueSet &anchors, const ValueSet &needed)
      : anchors(anchors), stored(needed) {
    for (auto [position, node] : llvm::enumerate(nodes))
      positions[node] = position;
    for (Node *node : nodes)
      if (anchors.contains(node->output()))
        place(*node);
  }

  std::vector<Cluster> finish() {
    std::vector<Cluster> clusters;
    for (Draft &wanted : drafts)
      for (SmallVector<Draft *> stack{&wanted}; !stack.empty();) {
        Draft &draft = *stack.back();
        if (draft.visitedSources < draft.sources.size()) {
          stack.push_back(draft.sources[draft.visitedSources++]);
          continue;
        }
        stack.pop_back();
        if (!std::exchange(draft.isEmitted, true))
          clusters.push_back(toCluster(draft));
      }
    return clusters;
  }

private:
  Cluster toCluster(const Draft &draft) {
    Cluster cluster{draft.root, {draft.nodes.begin(), draft.nodes.end()}};
    llvm::sort(cluster.nodes, [&](const Node *a, const Node *b) { return positions[a] < positions[b]; });
    llvm::copy_if(draft.anchors, std::back_inserter(cluster.outputs),
                  [&](Value *anchor) { return stored.contains(anchor); });
    return cluster;
  }

  void collect(const Node &node, Cone &cone, ValueSet &seen) {
    for (Value *input : node.inputs()) {
      if (isImmediate(*input) || !seen.insert(input).second)
        continue;
      if (positions.contains(input->node()) && !anchors.contains(input))
        collect(*input->node(), cone, seen);
      else
        cone.leaves.insert(input);
    }
    cone.nodes.push_back(&node);
  }

  /// Where the anchor's elements lie in a reduction's result, if it reads that result at just those places.
  static std::optional<Runs> followSpine(const Draft &draft, const Cone &cone) {
    llvm::SmallDenseMap<const Value *, Runs, 2> spine = draft.spine;
    for (const Node *node : cone.nodes) {
      std::optional<Runs> runs;
      for (const Value *input : node->inputs())
        if (auto found = spine.find(input); found != spine.end()) {
          if (runs && *runs != found->second)
            return std::nullopt;
          runs = found->second;
        }
      if (!runs)
        continue;
      if (node->primitive() == Primitive::Permute)
        runs = runs->permuted(node->input(0)->type.sizes(), node->intsAttribute("order"));
      if (!runs || !keepsElements(node->primitive()))
        return std::nullopt;
      spine.try_emplace(node->output(), *runs);
    }
    auto found = spine.find(cone.nodes.back()->output());
    return found == spine.end() ? std::nullopt : std::optional(found->second);
  }

  bool readsFrom(const Cone &cone, const Draft &draft) const {
    return llvm::any_of(cone.leaves, [&](const Value *leaf) { return owners.lookup(leaf) == &draft; });
  }

  /// Whether a map reads a draft's anchors only element for element.
  bool readsAligned(const Cone &cone, const Draft &draft) const {
    ValueSet derived;
    for (const Node *node : cone.nodes)
      if (llvm::any_of(node->inputs(),
                       [&](const Value *input) { return derived.contains(input) || owners.lookup(input) == &draft; })) {
        if (!isElementwise(node->primitive()))
          return false;
        derived.insert(node->output());
      }
    return true;
  }

  bool fits(Draft &draft, const Node &node, const Cone &cone) {
    const Value &own = *node.output(), &root = *draft.root->output();
    if (isMap(*draft.root))
      return isMap(node) && own.type.sizes() == root.type.sizes() && innermostOf(own) == innermostOf(root) &&
             readsAligned(cone, draft);
    std::optional<Runs> runs;
    if (isReduction(*draft.root) && isMap(node)) {
      runs = followSpine(draft, cone);
      std::optional<Ints> strides = runs ? runs->leadingStrides(own.type.sizes()) : std::nullopt;
      if (!strides || (innermostOf(own) >= 0 && (*strides)[innermostOf(own)] != 1))
        return false;
    } else if (draft.root->primitive() == Primitive::Reduce && node.primitive() == Primitive::Reduce &&
               node.input(0)->type.sizes() == draft.root->input(0)->type.sizes() &&
               own.type.sizes() == root.type.sizes() && !readsFrom(cone, draft)) {
      runs = draft.spine.find(&root)->second;
    }
    return runs && draft.spine.try_emplace(&own, *runs).second;
  }

  bool mayJoin(const Draft &draft, const Cone &cone) const {
    constexpr size_t MaxNodes = 300;
    return draft.nodes.size() + cone.nodes.size() <= MaxNodes &&
           (!draft.isRead || llvm::all_of(cone.leaves, [&](const Value *leaf) {
             const Draft *source = owners.lookup(leaf);
             return !source || source == &draft || source->level < draft.level;
           }));
  }

  /// The operands' drafts, latest first, then those that stream the same large operands.
  SmallVector<Draft *> candidatesFor(const Node &node, const Cone &cone) {
    constexpr size_t MaxSiblings = 3;
    SmallVector<Draft *> candidates;
    for (const Value *leaf : cone.leaves)
      if (Draft *source = owners.lookup(leaf))
        candidates.push_back(source);
    llvm::stable_sort(candidates, [](const Draft *a, const Draft *b) { return a->level > b->level; });
    int64_t points = product((isMap(node) ? node.output() : node.input(0))->type.sizes());
    for (const Value *leaf : cone.leaves)
      if (product(leaf->type.sizes()) >= points)
        llvm::append_range(candidates, llvm::reverse(ArrayRef(readers[leaf]).take_back(MaxSiblings)));
    if (points == 1 && scalars)
      candidates.push_back(scalars);
    return candidates;
  }

  Draft &draftFor(const Node &node, const Cone &cone) {
    for (Draft *draft : candidatesFor(node, cone))
      if (mayJoin(*draft, cone) && fits(*draft, node, cone))
        return *draft;
    Draft &draft = drafts.emplace_back();
    draft.root = &node;
    ArrayRef<int64_t> sizes = node.output()->type.sizes();
    if (isReduction(node))
      draft.spine.try_emplace(node.output(), sizes, denseStrides(sizes, orderOf(sizes, stridesOf(*node.output()))));
    if (isMap(node) && sizes.empty())
      scalars = &draft;
    return draft;
  }

  void place(Node &node) {
    Cone cone;
    ValueSet seen;
    collect(node, cone, seen);
    Draft &draft = draftFor(node, cone);
    draft.nodes.insert(cone.nodes.begin(), cone.nodes.end());
    draft.anchors.push_back(node.output());
    for (const Value *leaf : cone.leaves) {
      Draft *source = owners.lookup(leaf);
      if (source == &draft)
        continue;
      readers[leaf].push_back(&draft);
      if (source) {
        source->isRead = true;
        draft.sources.insert(source);
        draft.level = std::max(draft.level, source->level + 1);
        stored.insert(leaf);
      }
    }
    owners[node.output()] = &draft;
  }

  const ValueSet &anchors;
  ValueSet stored;
  llvm::DenseMap<const Node *, size_t> positions;
  std::deque<Draft> drafts;
  llvm::DenseMap<const Value *, Draft *> owners;
  llvm::DenseMap<const Value *, SmallVector<Draft *, 2>> readers;
  Draft *scalars = nullptr; ///< The latest map on 0-d tensors.
};

} // namespace

std::vector<Cluster> formClusters(ArrayRef<Node *> nodes, const ValueSet &anchors, const ValueSet &needed) {
  return Clusterer(nodes, anchors, needed).finish();
}

} // namespace gradus
