#include "passes/kernels/ProductLayouts.h"

#include "ir/Operator.h"
#include "ir/Primitives.h"
#include "passes/Rewrite.h"
#include "passes/kernels/HalveProduct.h"
#include "passes/kernels/NodeKinds.h"
#include "passes/kernels/SplitReduction.h"

namespace gradus {

/// Starts each row on a cache line, and leaves a line free after each step of `stride` where many streams would else
/// share a few cache sets.
static void spreadOverCacheSets(Value &value, int64_t stride) {
  ArrayRef<int64_t> sizes = value.type.sizes();
  Ints dense = stridesOf(value), aligned(sizes);
  int64_t line = CacheLine / byteSize(value.type.dtype()), old = 0;
  if (int64_t innermost = innermostAxis(sizes, dense); innermost >= 0 && sizes[innermost] > line / 2)
    aligned[innermost] = llvm::alignTo(sizes[innermost], line);
  Ints strides = bufferStrides(Type::tensor(value.type.dtype(), aligned), dense);
  for (auto [size, own, padded] : llvm::zip(sizes, dense, strides))
    old = size > 1 && own == stride ? padded : old;
  if (old && old % (8 * line) == 0)
    for (int64_t &own : strides)
      own += own / old * line;
  setStrides(value, strides);
}

/// A product's result lies as its first operand does. But a batch of large matrices, such as attention's scores, lies
/// one after the other, so that each can be made and used while it is in the cache.
static Ints orderOfResult(ArrayRef<int64_t> sizes, const ProductOperand &left, const ProductOperand &right) {
  Ints guide = left.strides;
  for (auto [stride, size] : llvm::zip(guide, left.sizes))
    stride = size > 1 ? stride : 0;
  Ints order = orderOf(sizes, guide);
  auto isShared = [&](int64_t axis) { return left.sizes[axis] == sizes[axis] && right.sizes[axis] == sizes[axis]; };
  int64_t elements = product(sizes);
  if (elements > std::max(product(left.sizes), product(right.sizes)) && isShared(0) &&
      elements / sizes[0] * sizeof(float) > ChunkBytes)
    std::ranges::stable_partition(order, isShared);
  return order;
}

ProductOperand ProductLayouts::describe(Value &operand) {
  const Value &base = baseOf(operand);
  ProductOperand description{operand.type.sizes(), known.strides(operand), !base.node(), known.isOpen(operand)};
  for (Value *value = &operand; value != &base; value = value->node()->input(0))
    description.isWindowed |= value->primitive() == Primitive::Window &&
                              value->node()->intAttribute("size") > value->node()->intAttribute("step");
  return description;
}

/// Stores a weight with the vector axis innermost, in blocks of one tile's width, and its other axes in the order in
/// which the other operand has them.
void ProductLayouts::packWeight(Value &weight, const ProductOperand &own, const ProductOperand &other,
                                int64_t vectorAxis) {
  const Type &type = baseOf(weight).type;
  Ints plain = rowMajorStrides(type.sizes()), importance(type.rank(), 0);
  int64_t innermost = -1;
  for (int64_t axis : range(type.rank()))
    for (auto [viewed, size, stride] : llvm::enumerate(own.sizes, own.strides))
      if (size > 1 && type.sizes()[axis] > 1 && stride == plain[axis]) {
        importance[axis] = other.sizes[viewed] > 1 ? other.strides[viewed] : 0;
        innermost = viewed == vectorAxis ? axis : innermost;
      }
  if (innermost < 0)
    return;
  Ints order = withInnermost(orderOf(type.sizes(), importance), innermost), sizes(type.sizes());
  int64_t width = target.tileVectors() * target.lanes(type.dtype());
  Layout layout{bufferStrides(type, denseStrides(sizes, order))};
  // Blocks serve a tile; where both operands run along the lanes they would only cut that loop in two.
  if (other.sizes[vectorAxis] == 1 && sizes[innermost] > width && sizes[innermost] % width == 0 &&
      sizes[innermost] == own.sizes[vectorAxis]) {
    layout = blockedLayout(sizes, order, width);
  }
  *known.stateOf(baseOf(weight)) = layout;
}

/// A product and its weight's gradient share the one wide copy.
Val ProductLayouts::widenBase(Val x) {
  return changeBase(x, [&](Val base) {
    std::pair key(base.value(), x.builder().cursor.block);
    if (!widened.contains(key))
      widened.try_emplace(key, widenParts(base).value());
    return x.builder()[widened.at(key)];
  });
}

static bool isOnlyMultiplied(const Value &value, int depth = 0) {
  constexpr int MaxDepth = 8;
  return depth < MaxDepth && llvm::all_of(
                                 value.uses(),
                                 [&](Use use) {
                                   Primitive user = use.user->primitive();
                                   return user == Primitive::Contract ||
                                          (isView(user) && isOnlyMultiplied(*use.user->output(), depth + 1));
                                 });
}

/// A concatenation is made wide from the start, where that spares the narrow one or its parts are wide already.
Val ProductLayouts::widenParts(Val x) {
  if (x.primitive() != Primitive::Concat || !isCompilable(*x.value()->node()))
    return widen(x);
  const Node &whole = *x.value()->node();
  Vals parts = valsOf(x.builder(), whole.inputs());
  if (!isOnlyMultiplied(*x.value()) && llvm::none_of(parts, [&](Val part) { return hasWideCopy(part); }))
    return widen(x);
  for (Val &part : parts)
    part = hasWideCopy(part) ? widenBase(part) : widen(part);
  Val wide = concat(parts, whole.intAttribute("axis"));
  setStrides(*wide.value(), known.strides(*x.value()));
  return wide;
}

bool ProductLayouts::hasWideCopy(Val x) const {
  return widened.contains({&underViews(*x.value()), x.builder().cursor.block});
}

std::optional<Val> ProductLayouts::joinPieces(Val view) {
  constexpr int64_t MinReuse = 32;
  Value &value = *view.value();
  ArrayRef<int64_t> sizes = value.type.sizes();
  auto repaysCopy = [&](Use use) {
    return use.user->primitive() == Primitive::Contract && isCompilable(*use.user) &&
           1.0 * product(use.user->output()->type.sizes()) * termsOf(*use.user) >= 1.0 * MinReuse * product(sizes);
  };
  if (view.primitive() != Primitive::Reshape || !baseOf(value).node() || known.leadsToWeight(value) ||
      llvm::none_of(value.uses(), repaysCopy))
    return std::nullopt;
  // A product's loops would follow the pieces. These fill few lanes, and may cut across a weight's blocks.
  if (std::optional<Runs> runs = runsOf(value); runs && runs->leadingStrides(sizes)) {
    int64_t piece = runs->contiguous(), width = target.tileVectors() * target.lanes(view.dtype());
    if (piece == 1 || piece % width == 0 || piece >= sizes[innermostAxis(sizes, rowMajorStrides(sizes))])
      return std::nullopt;
  }
  Val same = view.builder().call("gradus::reshape", view.builder().argumentsOf(*value.node()));
  setStrides(*same.value(), known.strides(value));
  return copyWith(same, range(view.rank()));
}

std::optional<Val> ProductLayouts::orientTransform(Val result) {
  Val x = result.input(0);
  int64_t last = x.rank() - 1;
  if (ProductOperand own = describe(*x.value()); own.isFlexible)
    packWeight(*x.value(), own, {own.sizes, rowMajorStrides(own.sizes)}, last);
  std::optional<Val> replacement;
  if (int64_t stride = known.settle(*x.value())[last]; stride > 1 && x.extent(last) > 1) {
    Arg::List args = x.builder().argumentsOf(*result.value()->node());
    args[0] = known.transposeBase(x, stride);
    replacement = *x.builder().apply(*result.value()->node()->op(), args).val();
  }
  Value &placed = *replacement.value_or(result).value();
  setStrides(placed, rowMajorStrides(placed.type.sizes()));
  Ints axes = placed.node()->intsAttribute("axes");
  // The streams of a transformed image are its tiles, which the products go through; elsewhere they are the positions.
  auto streamStride = [&](Value &value, bool isTransformed) {
    Ints strides = known.strides(value);
    return isTransformed && axes[0] > 0 ? strides[axes[0]] * value.type.sizes()[axes[0]] : strides[axes.back()];
  };
  bool goesBack = result.extent(axes[0]) < x.extent(axes[0]);
  spreadOverCacheSets(placed, streamStride(placed, !goesBack));
  if (Value &base = baseOf(*placed.node()->input(0)); base.primitive() == Primitive::Contract)
    spreadOverCacheSets(base, streamStride(*placed.node()->input(0), goesBack));
  return replacement;
}

/// A tile broadcasts its first operand from memory, so 16-bit elements must come in pairs or be widened beforehand.
void ProductLayouts::prepareLowPrecision(Val &a, Val &b, const ProductOperand &layout, ArrayRef<int64_t> axes,
                                         int64_t reuse) {
  constexpr int64_t MinReuseOfCopy = 32;
  int64_t paired = -1;
  for (int64_t axis : axes)
    if (layout.sizes[axis] > 1 && (paired < 0 || layout.strides[axis] < layout.strides[paired]))
      paired = axis;
  bool canPair = target.hasBFloat16Dot && a.dtype() == DType::BFloat16 && paired >= 0;
  if (canPair && layout.strides[paired] == 1)
    return;
  if (canPair && !layout.isWindowed && reuse >= MinReuseOfCopy) {
    Ints order = withInnermost(orderOf(layout.sizes, layout.strides), paired);
    a = copyWith(a, order);
    return;
  }
  a = widenBase(a);
  // A wide copy that is there anyway needs no packing, and may spare the narrow one.
  b = hasWideCopy(b) ? widenBase(b) : widen(b);
}

Val ProductLayouts::orientProduct(Val result) {
  Val a = result.input(0), b = result.input(1);
  // Many products share one packed copy of a recurrent weight, so that one is not halved.
  constexpr size_t MaxUsesOfOneStep = 4;
  bool isRecurrent = std::max(a.value()->uses().size(), b.value()->uses().size()) > MaxUsesOfOneStep;
  Ints axes = result.value()->node()->intsAttribute("axes"), sizes = result.extents();
  ProductOperand left = describe(*a.value()), right = describe(*b.value());
  std::optional<KnownLayouts::Demand> demand = known.demandOn(*result.value());
  int64_t wanted = demand ? innermostAxis(sizes, demand->strides) : -1;
  int64_t vectorAxis = chooseVectorAxis(*result.value()->node(), left, right, wanted, target);

  Ints order = withInnermost(demand ? orderOf(sizes, demand->strides) : orderOfResult(sizes, left, right), vectorAxis);
  if (vectorAxis >= 0 && right.sizes[vectorAxis] == 1) {
    std::swap(a, b);
    std::swap(left, right);
  }
  if (right.isWindowed && vectorAxis >= 0 && left.sizes[vectorAxis] == 1 && right.strides[vectorAxis] != 1) {
    b = known.transposeBase(b, right.strides[vectorAxis]);
    right.isFlexible = known.isOpen(*b.value());
  }
  if (right.isFlexible && vectorAxis >= 0)
    packWeight(*b.value(), right, left, vectorAxis);
  left.strides = known.settle(*a.value());
  known.settle(*b.value());
  bool isTiled = vectorAxis >= 0 && left.sizes[vectorAxis] == 1 && product(sizes) > sizes[vectorAxis];
  if (isLowPrecision(a.dtype()) && isTiled && right.isWindowed) {
    // Packing would convert each element once for every window that has it.
    a = widenBase(a);
    b = changeBase(
        b, [&](Val base) { return copyWith(widen(base), orderOf(base.type().sizes(), known.strides(*base.value()))); });
  } else if (isLowPrecision(a.dtype()) && isTiled) {
    prepareLowPrecision(a, b, left, axes, sizes[vectorAxis]);
  }

  // Where both operands run along the lanes, as in a depthwise convolution, they need not lie in memory.
  bool isShared = vectorAxis >= 0 && left.sizes[vectorAxis] > 1 && (left.isWindowed || right.isWeight);
  if (isShared && right.isWeight && known.strides(*b.value())[vectorAxis] != 1)
    b = copyWith(b, withInnermost(range(b.rank()), vectorAxis));
  Val oriented = isShared ? sum(widen(a) * widen(b), axes) : contract(a, b, axes);
  if (!oriented.value()->type.info().strides)
    setStrides(*oriented.value(), denseStrides(sizes, order));
  if (std::optional<Val> halved = isTiled && !isRecurrent ? halveProduct(oriented, order, known) : std::nullopt)
    return *halved;
  Ints outward = orderOf(left.sizes, left.strides);
  llvm::erase_if(outward, [&](int64_t axis) { return left.sizes[axis] == 1; });
  if (outward.empty() || (oriented.primitive() != Primitive::Contract && oriented.primitive() != Primitive::Reduce))
    return oriented;
  // Parts must not cut a weight's blocks.
  std::optional<Layout> *stored = known.stateOf(baseOf(*b.value()));
  bool isInBlocks = stored && (*stored)->block && known.strides(*b.value())[outward[0]] == 1;
  return splitReduction(oriented, outward[0], order, isInBlocks ? (*stored)->block : 1).value_or(oriented);
}

} // namespace gradus
