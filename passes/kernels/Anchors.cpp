#include "passes/kernels/Anchors.h"

#include "ir/ops/training/Collectives.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/Readiness.h"
#include "passes/kernels/Stage.h"

#include "llvm/ADT/SmallPtrSet.h"

namespace gradus {
namespace {

/// How a value is read, looking through views.
struct Readers {
  int count = 0;
  /// How often an element is read on average, which slices make less than `count`.
  double times = 0;
  bool repeatElements = false;
  bool needMemory = false;
  bool pack = false; ///< As the operand that a product packs, which may convert on the way.
};

/// What computing a value in its reader takes.
struct Cost {
  int operations = 0;
  int depth = 0;
  bool loads = false;
  bool computes = false; ///< More than move, pad or widen elements.
  bool gathers = false;
  bool broadcasts = false;
  /// It merges axes of a broadcast, so that its indices divide unless the reader's loops split alike.
  bool divides = false;
  /// Its axes are permuted since the last reshape.
  bool isPermuted = false;
  /// The reshapes across permuted axes, each of which divides the indices of the one before.
  int shuffles = 0;
  /// It is the only reader of a reduction, in whose kernel storing it costs nothing more.
  bool endsReduction = false;
  llvm::SmallPtrSet<const Value *, 2> largeOperands;
};

bool hasOwnLoops(const Node &node) {
  Primitive primitive = node.primitive();
  return isReduction(node) || primitive == Primitive::Check || primitive == Primitive::Copy ||
         (primitive >= Primitive::Concat && primitive != Primitive::Gather);
}

bool repeatsElements(const Node &node) {
  return (isView(node.primitive()) || node.primitive() == Primitive::Gather) &&
         product(node.output()->type.sizes()) > product(node.input(0)->type.sizes());
}

bool widens(const Node &node) {
  return node.primitive() == Primitive::Convert && isLowPrecision(node.input(0)->type.dtype()) &&
         node.output()->type.dtype() == DType::Float;
}

bool computes(const Node &node) {
  // A masked load gives zeros for nothing, and another filling for little.
  return node.primitive() != Primitive::Pad && !isView(node.primitive()) && !widens(node);
}

/// Whether it is a reshape that does more than split axes.
bool crossesAxes(const Node &node) {
  if (node.primitive() != Primitive::Reshape)
    return false;
  ArrayRef<int64_t> parts = node.output()->type.sizes();
  return llvm::any_of(node.input(0)->type.sizes(), [&](int64_t size) {
    int64_t covered = 1;
    for (; covered < size && !parts.empty(); parts = parts.drop_front())
      covered *= parts.front();
    return covered != size;
  });
}

bool convertsWhilePacking(const Node &node) {
  if (node.primitive() != Primitive::Convert || !isFloating(node.input(0)->type.dtype()))
    return false;
  const Value &base = underViews(*node.input(0));
  return !base.node() || byteSize(node.output()->type.dtype()) > byteSize(base.type.dtype());
}

int operationsOf(Primitive primitive) {
  if (isView(primitive))
    return 0;
  if (primitive == Primitive::Div || primitive == Primitive::Gather || primitive == Primitive::Sqrt)
    return 4;
  return isFunction(primitive) ? 12 : 1;
}

llvm::DenseMap<const Value *, Readers> findReaders(ArrayRef<Node *> nodes, const ValueSet &anchors) {
  llvm::DenseMap<const Value *, Readers> all;
  for (const Node *node : llvm::reverse(nodes)) {
    Readers own = all.lookup(node->output());
    bool isKept = anchors.contains(node->output());
    for (auto [index, input] : llvm::enumerate(node->inputs())) {
      Readers &readers = all[input];
      // Windows read through a pad, unless a product needs it in memory.
      if (node->primitive() == Primitive::Pad && !isKept && !own.needMemory && !own.pack)
        readers.repeatElements |= own.repeatElements;
      bool isSeenThrough = index == 0 && isView(node->primitive()) && !isKept;
      bool isRepeat = index > 0 && input == node->input(index - 1);
      readers.count += isSeenThrough ? own.count : !isRepeat;
      readers.times +=
          isSeenThrough ? own.times * product(node->output()->type.sizes()) / product(input->type.sizes()) : !isRepeat;
      readers.repeatElements |= (isSeenThrough && own.repeatElements) || (index == 0 && repeatsElements(*node));
      readers.needMemory |=
          (isSeenThrough && own.needMemory) || (node->primitive() == Primitive::Contract && index == 0);
      readers.pack |= (node->primitive() == Primitive::Contract && index == 1) ||
                      (own.pack && (isSeenThrough || convertsWhilePacking(*node)));
    }
  }
  return all;
}

} // namespace

void chooseAnchors(ArrayRef<Node *> nodes, ValueSet &anchors) {
  // Repeating a few operations on one operand is cheaper than a store and a load.
  constexpr int MaxRepeatedOperations = 5;
  // Bounds a kernel's code, and the recursion that builds it.
  constexpr int MaxOperations = 200, MaxDepth = 100, MaxShuffles = 1;

  llvm::DenseMap<const Value *, Readers> allReaders = findReaders(nodes, anchors);
  Readiness readiness(nodes);
  llvm::DenseMap<const Value *, Cost> inlined;
  for (const Node *node : nodes) {
    Cost cost{.operations = operationsOf(node->primitive()),
              .computes = computes(*node),
              .gathers = node->primitive() == Primitive::Gather};
    for (const Value *input : node->inputs()) {
      bool isOnlyReader = allReaders[input].count == 1 || isView(node->primitive());
      if (auto found = inlined.find(input); found != inlined.end()) {
        const Cost &part = found->second;
        // A scatter into the state can be done in place only if it does not read its base while it runs.
        if (part.gathers && node->primitive() == Primitive::Scatter && input != node->input(0) &&
            !underViews(*node->input(0)).node())
          anchors.insert(input);

        if (node->primitive() == Primitive::Pad && part.divides) {
          anchors.insert(input);
          cost.loads = true;
          cost.largeOperands.insert(input);
          continue;
        }
        cost.broadcasts |= part.broadcasts;
        cost.divides |= part.divides || (part.broadcasts && mergesAxes(*node));
        cost.operations += part.operations;
        cost.depth = std::max(cost.depth, part.depth + 1);
        cost.isPermuted |= part.isPermuted;
        cost.shuffles = std::max(cost.shuffles, part.shuffles);
        cost.loads |= part.loads;
        cost.computes |= part.computes;
        cost.gathers |= part.gathers;
        cost.endsReduction |= part.endsReduction && isOnlyReader;
        cost.largeOperands.insert(part.largeOperands.begin(), part.largeOperands.end());
      } else if (!isImmediate(*input)) {
        cost.loads = true;
        cost.endsReduction |= allReaders[input].count == 1 && !anchors.contains(node->output()) && input->node() &&
                              isReduction(*input->node());
        cost.largeOperands.insert(input);
      }
    }
    cost.isPermuted |= node->primitive() == Primitive::Permute;
    if (crossesAxes(*node))
      cost.shuffles += std::exchange(cost.isPermuted, false);
    if (repeatsElements(*node)) {
      cost.broadcasts = cost.loads;
      cost.largeOperands.clear();
      cost.endsReduction = false;
    }

    // Of a result that is rounded to 16 bits and widened again, the narrow form is the one to store.
    if (const Value *narrow =
            widens(*node) && cost.endsReduction && !cost.gathers ? &underViews(*node->input(0)) : nullptr;
        inlined.erase(narrow)) {
      anchors.insert(narrow);
      cost = {.operations = 1, .loads = true, .largeOperands = {narrow}};
    }

    Readers readers = allReaders.lookup(node->output());
    bool isCheap = cost.operations <= MaxRepeatedOperations && cost.largeOperands.size() <= 1 && !cost.endsReduction;
    // What is larger than all that it reads, and is taken apart again, as the gradient of windows is.
    isCheap |= readers.times < 1.001 && cost.loads && cost.largeOperands.empty();
    bool isWorthStoring = readers.needMemory || (readers.pack && !convertsWhilePacking(*node)) ||
                          (readers.count > 1 && !isCheap) || (readers.repeatElements && cost.loads && cost.computes) ||
                          readiness.isWorthKeeping(*node->output(), cost.largeOperands, anchors);
    if (hasOwnLoops(*node) || isCollective(*node) || (isWorthStoring && !isView(node->primitive())) ||
        cost.operations > MaxOperations || cost.depth > MaxDepth || cost.shuffles > MaxShuffles)
      anchors.insert(node->output());
    if (!anchors.contains(node->output()))
      inlined[node->output()] = std::move(cost);
  }
}

} // namespace gradus
