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

/// Nodes are equal if they apply the same operator to the same operands.
struct SameComputation : llvm::DenseMapInfo<const Node *> {
  static unsigned getHashValue(const Node *node) {
    llvm::hash_code hash = llvm::hash_combine(node->op(), node->inputs());
    for (const Attribute &attribute : node->attributes)
      hash = llvm::hash_combine(hash, hashOf(attribute.value));
    return hash;
  }

  static bool isEqual(const Node *a, const Node *b) {
    if (a == b || !isNode(a) || !isNode(b))
      return a == b;
    return a->op() == b->op() && a->inputs() == b->inputs() && a->attributes == b->attributes;
  }

  static bool isNode(const Node *node) { return node != getEmptyKey() && node != getTombstoneKey(); }
};

/// Replaces a node by an equal one that is in sight. It must be the last rule, so that what it remembers stays.
class MergeEqualNodes {
public:
  std::optional<Vals> operator()(Builder &builder, Node &node) {
    bool isMergeable = node.op() && (!node.op()->hasEffect || node.primitive() == Primitive::Check);
    if (!isMergeable || !node.blocks().empty())
      return std::nullopt;
    auto [known, isNew] = seen.insert(&node);
    if (isNew)
      return std::nullopt;
    if (encloses(*(*known)->parent(), node))
      return valsOf(builder, (*known)->outputs());
    // The walk has left that node's block for good.
    *known = &node;
    return std::nullopt;
  }

private:
  static bool encloses(const Block &block, const Node &inner) {
    for (const Node *node = &inner; node; node = node->parent()->parent())
      if (node->parent() == &block)
        return true;
    return false;
  }

  llvm::DenseSet<const Node *, SameComputation> seen;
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
                   foldSplatView, mergeViews, slicePad, std::ref(sliceConcat), skipWidening, squareByProduct,
                   expandAfterwards, foldSmallResult, std::ref(mergeEqualNodes)});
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
