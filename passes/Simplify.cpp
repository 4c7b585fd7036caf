#include "passes/Simplify.h"

#include "ir/Operator.h"
#include "passes/Rewrite.h"
#include "passes/simplify/Rules.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Hashing.h"

namespace gradus {
namespace {

llvm::hash_code hashOf(const Literal &literal) {
  if (const Scalar *scalar = literal.scalar())
    return llvm::hash_combine(scalar->toInt(), llvm::bit_cast<uint64_t>(scalar->toDouble()));
  if (const std::string *text = literal.string())
    return llvm::hash_value(*text);
  if (const Tensor *tensor = literal.tensor())
    return llvm::hash_combine(tensor->dtype(), tensor->sizes(), StringRef(tensor->dataAs<char>(), tensor->byteCount()));
  llvm::hash_code hash(0);
  if (const Literal::Sequence *sequence = literal.sequence())
    for (const Literal &item : sequence->items)
      hash = llvm::hash_combine(hash, hashOf(item));
  return hash;
}

/// A node with its hash, so that a table can be searched and grown without a visit to each node in it.
struct Computation {
  const Node *node;
  unsigned hash = 0;

  static Computation of(const Node &node) {
    llvm::hash_code hash = llvm::hash_combine(node.op(), node.inputs());
    for (const Attribute &attribute : node.attributes)
      hash = llvm::hash_combine(hash, hashOf(attribute.value));
    return {&node, static_cast<unsigned>(hash)};
  }
};

/// Nodes are equal if they apply the same operator to the same operands.
struct SameComputation {
  static Computation getEmptyKey() { return {llvm::DenseMapInfo<const Node *>::getEmptyKey()}; }
  static Computation getTombstoneKey() { return {llvm::DenseMapInfo<const Node *>::getTombstoneKey()}; }
  static unsigned getHashValue(Computation computation) { return computation.hash; }

  static bool isEqual(Computation a, Computation b) {
    if (a.node == b.node || a.hash != b.hash || !isNode(a) || !isNode(b))
      return a.node == b.node;
    return a.node->op() == b.node->op() && a.node->inputs() == b.node->inputs() &&
           a.node->attributes == b.node->attributes;
  }

  static bool isNode(Computation key) { return key.node != getEmptyKey().node && key.node != getTombstoneKey().node; }
};

/// Replaces a node by an equal one that is in sight. It must be the last rule, so that what it remembers stays.
class MergeEqualNodes {
public:
  std::optional<Vals> operator()(Builder &builder, Node &node) {
    bool isMergeable = node.op() && (!node.op()->hasEffect || node.primitive() == Primitive::Check);
    if (!isMergeable || !node.blocks().empty())
      return std::nullopt;
    auto [known, isNew] = seen.insert(Computation::of(node));
    if (isNew)
      return std::nullopt;
    if (encloses(*known->node->parent(), node))
      return valsOf(builder, known->node->outputs());
    // The walk has left that node's block for good.
    known->node = &node;
    return std::nullopt;
  }

private:
  static bool encloses(const Block &block, const Node &inner) {
    for (const Node *node = &inner; node; node = node->parent()->parent())
      if (node->parent() == &block)
        return true;
    return false;
  }

  llvm::DenseSet<Computation, SameComputation> seen;
};

/// What a branch or a loop passes through shows only once its blocks are simplified, and may allow more. The bound
/// keeps the time linear.
constexpr int MaxRounds = 4;

void simplifyBlock(Block &body) {
  using namespace simplification;
  bool isWorthRepeating = true;
  for (int round = 0; round < MaxRounds && isWorthRepeating; ++round) {
    SliceConcat sliceConcat;
    MergeEqualNodes mergeEqualNodes;
    rewrite(body, {foldControlFlow, refineSizes, foldSize, dropTrueCheck, dropIdentityMove, dropIdentityArithmetic,
                   foldSplatView, shortenIdleStep, mergeViews, slicePad, std::ref(sliceConcat), skipWidening,
                   squareByProduct, expandAfterwards, multiplyOneRow, foldSmallResult, std::ref(mergeEqualNodes)});
    isWorthRepeating = false;
    body.walk([&](Node &node) { isWorthRepeating |= forwardUnchangedValues(node); });
    removeDeadCode(body);
  }
}

} // namespace

Error simplify(Graph &graph) {
  return guarded([&] { simplifyBlock(graph.body()); });
}

} // namespace gradus
