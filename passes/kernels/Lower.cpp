#include "passes/kernels/Lower.h"

#include "passes/kernels/Loops.h"
#include "passes/kernels/NodeKinds.h"

namespace gradus {
namespace {

/// The sizes along `axes` and 1 elsewhere, or with `keep` false the other way round.
Ints selectSizes(ArrayRef<int64_t> sizes, ArrayRef<int64_t> axes, bool keep) {
  Ints selected(sizes);
  for (auto [axis, size] : llvm::enumerate(selected))
    if (llvm::is_contained(axes, static_cast<int64_t>(axis)) != keep)
      size = 1;
  return selected;
}

struct Domain {
  Indices outer; ///< 0 along the inner axes.
  Indices point;
};

Domain splitDomain(StageBuilder &builder, ArrayRef<int64_t> sizes, ArrayRef<int64_t> innerAxes) {
  Domain domain;
  domain.outer = builder.loops(selectSizes(sizes, innerAxes, false), builder.stage.rows);
  domain.point = builder.loops(selectSizes(sizes, innerAxes, true), builder.stage.inner);
  for (auto [index, outer] : llvm::zip(domain.point, domain.outer))
    index = index + outer;
  return domain;
}

Indices broadcast(Indices at, const Value &value) {
  for (auto [index, size] : llvm::zip(at, value.type.sizes()))
    index = size == 1 ? 0 : index;
  return at;
}

void describeMap(StageBuilder &builder, const Node &kernel) {
  Indices at = builder.loops(kernel.output()->type.sizes(), builder.stage.rows);
  for (auto [output, result] : llvm::zip(kernel.outputs(), kernel.blocks()[0]->results()))
    builder.store(*output, at, builder.element(*result, at));
}

/// A transform's result has positions of its own along the axes, which are the unrolled variables.
void addTransform(StageBuilder &builder, const Node &transform, Indices &outer) {
  Ints axes = transform.intsAttribute("axes"), sizes = selectSizes(transform.output()->type.sizes(), axes, true);
  for (auto [index, own] : llvm::zip(outer, builder.loops(sizes, builder.stage.unrolled)))
    index = index + own;
  Transform &mixing = builder.stage.transform.emplace(
      Transform{.results = sizes[axes[0]], .noise = transform.attribute("noise")->scalar()->toDouble()});
  for (const Literal &entry : transform.attribute("matrix")->sequence()->items)
    mixing.matrix.push_back(entry.scalar()->toDouble());
}

/// The reductions of a kernel have one domain, and each result follows from them through elementwise nodes, reshapes
/// and permutations, which say where its element goes.
void describeReduction(StageBuilder &builder, const Node &kernel, const Node &first) {
  builder.stage.kind = Stage::Reduce;
  Ints sizes(first.input(0)->type.sizes());
  for (auto [size, other] : llvm::zip(sizes, first.inputs().back()->type.sizes()))
    size = std::max(size, other);
  Domain domain = splitDomain(builder, sizes, first.intsAttribute("axes"));
  if (isTransform(first))
    addTransform(builder, first, domain.outer);

  llvm::DenseMap<const Value *, Indices> places;
  for (const Node &node : kernel.blocks()[0]->nodes()) {
    const Value &result = *node.output();
    if (isReduction(node)) {
      auto operand = [&](const Value *value) { return builder.element(*value, broadcast(domain.point, *value)); };
      bool isProduct = node.primitive() == Primitive::Contract;
      builder.accumulate(result, {node.primitive() == Primitive::Reduce ? combineOf(node) : Combine::Add,
                                  computeType(result.type.dtype()), operand(node.input(0)),
                                  isProduct ? operand(node.input(1)) : -1});
      places[&result] = domain.outer;
      continue;
    }
    const auto *placed = llvm::find_if(node.inputs(), [&](const Value *input) { return places.contains(input); });
    if (placed == node.inputs().end())
      continue;
    Indices from = places[*placed], to = from;
    if (node.primitive() == Primitive::Reshape)
      to = builder.reshaped(from, (*placed)->type.sizes(), result.type.sizes());
    if (node.primitive() == Primitive::Permute)
      for (auto [position, source] : llvm::enumerate(node.intsAttribute("order")))
        to[position] = from[source];
    places[&result] = to;
  }
  for (auto [output, result] : llvm::zip(kernel.outputs(), kernel.blocks()[0]->results()))
    builder.store(*output, places[result], builder.element(*result, places[result]));
}

void describeCheck(StageBuilder &builder, const Node &check) {
  Stage &stage = builder.stage;
  stage.kind = Stage::Check;
  Indices at = builder.loops(check.output()->type.sizes(), stage.rows);
  stage.condition = builder.element(*check.input(1), at);
  DType reported = isFloating(check.output()->type.dtype()) ? DType::Double : DType::Long;
  stage.offender = builder.convert(builder.element(*check.input(0), at), reported);
  stage.slots.push_back({.dtype = reported, .span = 2, .isWritten = true});
}

/// A scan, a sort or the second stage of a scatter: each goes along one axis in order.
void describeSequence(StageBuilder &builder, const Node &root, const Value &output) {
  Stage &stage = builder.stage;
  int64_t axis = root.intAttribute("axis");
  const Value &source = *root.inputs().back();
  Indices at = splitDomain(builder, source.type.sizes(), {axis}).point;
  int value = builder.element(source, at);
  if (root.primitive() == Primitive::Scan) {
    stage.kind = Stage::Scan;
    DType dtype = isFloating(source.type.dtype()) ? DType::Double : source.type.dtype();
    value = builder.accumulate(*root.output(), {combineOf(root), dtype, builder.convert(value, dtype)});
  } else if (root.primitive() == Primitive::Scatter) {
    stage.kind = Stage::Scatter;
    stage.combine = combineOf(root);
    at[axis] = builder.data(builder.element(*root.input(1), at), {0, output.type.sizes()[axis] - 1});
  } else {
    stage.kind = Stage::Sort;
    stage.descending = root.intAttribute("descending");
  }
  builder.store(output, at, value);
}

} // namespace

SmallVector<Stage, 1> lowerKernel(const Node &kernel, LayoutLookup layoutOf) {
  SmallVector<Stage, 1> stages;
  auto add = [&](function_ref<void(StageBuilder &)> describe) {
    orderLoops(stages.emplace_back(StageBuilder::build(kernel, layoutOf, describe)));
  };
  auto addCopy = [&](const Value &part, int64_t axis, int64_t start) {
    add([&](StageBuilder &builder) {
      Indices at = builder.loops(part.type.sizes(), builder.stage.rows);
      int value = builder.element(part, at);
      at[axis] = at[axis] + start;
      builder.store(*kernel.output(), at, value);
    });
  };

  for (const Node &root : kernel.blocks()[0]->nodes()) {
    switch (isReduction(root) ? Primitive::Reduce : root.primitive()) {
    case Primitive::Reduce: add([&](StageBuilder &builder) { describeReduction(builder, kernel, root); }); break;
    case Primitive::Check: add([&](StageBuilder &builder) { describeCheck(builder, root); }); break;
    case Primitive::Scatter: addCopy(*root.input(0), 0, 0); [[fallthrough]];
    case Primitive::Scan:
    case Primitive::Argsort:
      add([&](StageBuilder &builder) { describeSequence(builder, root, *kernel.output()); });
      break;
    case Primitive::Concat: {
      int64_t axis = root.intAttribute("axis"), start = 0;
      for (const Value *part : root.inputs()) {
        addCopy(*part, axis, start);
        start += part->type.sizes()[axis];
      }
      break;
    }
    default: continue;
    }
    return stages;
  }
  add([&](StageBuilder &builder) { describeMap(builder, kernel); });
  return stages;
}

} // namespace gradus
