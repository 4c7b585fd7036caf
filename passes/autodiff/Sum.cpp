#include "passes/autodiff/Sum.h"

#include "ir/Operator.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace gradus::differentiation {
namespace {

/// Fewer products or sums than this are not worth copying their operands together.
constexpr size_t MinMergedReductions = 5;
/// Nor are products whose operands are this many times larger than their result, unless a copy costs less than a call.
constexpr int64_t MaxOperandRatio = 4;
constexpr int64_t CheapCopyElements = 4096;
/// Bounds that keep the time linear.
constexpr size_t MaxWrappers = 12;
constexpr int MaxPadLayers = 8;

const Node &nodeOf(Val x) { return *x.value()->node(); }

bool hasStaticOperands(Val x, size_t count) {
  return x.type().isStatic() && nodeOf(x).inputs().size() == count &&
         llvm::all_of(nodeOf(x).inputs(), [](Value *input) { return input->type.isStatic(); });
}

bool isZeros(Val x) {
  std::optional<Scalar> value = x.splat();
  return value && value->toDouble() == 0;
}

bool isZeroPad(Val x) { return x.primitive() == Primitive::Pad && !nodeOf(x).attribute("fill")->scalar()->toBool(); }

bool isScatterIntoZeros(Val x) {
  return x.primitive() == Primitive::Scatter && combineOf(nodeOf(x)) == Combine::Add && isZeros(x.input(0));
}

/// Whether `x` is a view that has more elements than its source, so that a copy would too.
bool repeatsElements(Val x) {
  for (size_t depth = 0; depth < MaxWrappers && isView(x.primitive()); ++depth, x = x.input(0))
    if (x.primitive() == Primitive::Window || x.primitive() == Primitive::Expand)
      return true;
  return false;
}

Vals operandsAt(const Vals &results, unsigned index) {
  Vals operands;
  for (Val result : results)
    operands.push_back(result.input(index));
  return operands;
}

/// Applies the node that defines `like` to other operands.
Val applyAlike(Val like, const Vals &operands) {
  const Node &node = nodeOf(like);
  return *like.builder().apply(*node.op(), like.builder().argumentsOf(*node.op(), node, operands)).val();
}

/// A 16-bit gradient reaches a product widened, reshaped and rounded again, which changes no element.
Val skipRoundTrip(Val x) {
  if (x.primitive() != Primitive::Convert || !hasStaticOperands(x, 1))
    return x;
  Val wide = x.input(0);
  for (size_t depth = 0; depth < MaxWrappers && wide.primitive() == Primitive::Reshape; ++depth)
    wide = wide.input(0);
  bool isExact = wide.primitive() == Primitive::Convert && wide.input(0).dtype() == x.dtype() &&
                 holdsExactly(wide.dtype(), x.dtype());
  return isExact ? reshape(wide.input(0), x.sizes()) : x;
}

/// `concat`, beneath the views that all parts have, so that joins of the same tensors come out equal.
Val join(Vals parts, int64_t axis) {
  llvm::transform(parts, parts.begin(), skipRoundTrip);
  auto haveOneView = [](const Vals &views, Primitive primitive) {
    return llvm::all_of(views, [&](Val view) {
      return view.primitive() == primitive && hasStaticOperands(view, 1) &&
             nodeOf(view).attributes == nodeOf(views[0]).attributes &&
             view.input(0).type().sizes() == views[0].input(0).type().sizes();
    });
  };
  Val first = parts[0];
  if (parts.size() > 1 && haveOneView(parts, Primitive::Permute))
    return applyAlike(first, {join(operandsAt(parts, 0), nodeOf(first).intsAttribute("order")[axis])});
  if (parts.size() == 1 || first.rank() == MaxRank || !haveOneView(parts, Primitive::Reshape))
    return concat(parts, axis);

  Vals bases = parts;
  while (haveOneView(bases, Primitive::Reshape))
    bases = operandsAt(bases, 0);
  Dims sizes = first.sizes();
  sizes[axis] = sizes[axis] * parts.size();
  ArrayRef<int64_t> outer = first.type().sizes(), inner = bases[0].type().sizes();
  for (int64_t innerAxis : range(inner.size()))
    if (product(inner.take_front(innerAxis)) == product(outer.take_front(axis))) {
      for (Val &base : bases)
        base = unsqueeze(base, innerAxis);
      return reshape(concat(bases, innerAxis), sizes);
    }
  return concat(parts, axis);
}

/// Joins parts along an axis that is summed over, where the order is free: row by row, so that the thread that made a
/// sequence's steps also reads them.
Val interleave(const Vals &parts, int64_t axis) {
  Dims sizes = parts[0].sizes();
  sizes[axis] = sizes[axis] * parts.size();
  if (axis + 1 == parts[0].rank())
    return join(parts, axis);
  return reshape(join(parts, axis + 1), sizes);
}

/// The axis along which the operands of equal products or sums can be joined.
std::optional<int64_t> joinableAxis(Val x) {
  const Node &node = nodeOf(x);
  int64_t operandElements = 0;
  for (Value *input : node.inputs())
    operandElements += product(input->type.sizes());
  if (x.primitive() == Primitive::Contract &&
      operandElements > std::max(MaxOperandRatio * product(x.type().sizes()), CheapCopyElements))
    return std::nullopt;
  ArrayRef<int64_t> a = node.inputs().front()->type.sizes(), b = node.inputs().back()->type.sizes();
  Ints axes = node.intsAttribute("axes");
  // An outer product has no axis to sum over yet, but one of size 1 will do.
  llvm::copy_if(range(x.rank()), std::back_inserter(axes), [&](int64_t axis) { return x.type().sizes()[axis] == 1; });
  const auto *found = llvm::find_if(axes, [&](int64_t axis) { return a[axis] == b[axis]; });
  return found == axes.end() ? std::nullopt : std::optional(*found);
}

Vals mergeReductions(Vals terms) {
  // In the order of the forward pass, as pads are joined, so that the two can share a `concat`.
  std::reverse(terms.begin(), terms.end());
  Val first = terms[0];
  std::optional<int64_t> axis = joinableAxis(first);
  if (terms.size() < MinMergedReductions || !axis)
    return terms;
  for (unsigned index = 0; index < nodeOf(first).inputs().size(); ++index)
    if (llvm::all_of(operandsAt(terms, index), repeatsElements))
      return terms;
  Ints axes = nodeOf(first).intsAttribute("axes");
  if (!llvm::is_contained(axes, *axis))
    axes.push_back(*axis);
  Val a = interleave(operandsAt(terms, 0), *axis);
  if (first.primitive() == Primitive::Reduce)
    return {sum(a, axes)};
  return {contract(a, interleave(operandsAt(terms, 1), *axis), axes)};
}

/// Pads along one axis, by start and end.
using Pieces = std::multimap<std::pair<int64_t, int64_t>, Val>;

/// Takes ranges that do not overlap out of `pieces`, and joins them.
Val takeLayer(Pieces &pieces, Val like, int64_t axis) {
  Vals parts;
  int64_t first = pieces.begin()->first.first, end = first;
  for (auto piece = pieces.begin(); piece != pieces.end(); piece = pieces.lower_bound({end, end + 1})) {
    auto range = piece->first;
    Vals equals;
    while (piece != pieces.end() && piece->first == range) {
      equals.push_back(piece->second);
      piece = pieces.erase(piece);
    }
    Dims gap = like.sizes();
    gap[axis] = range.first - end;
    if (range.first > end)
      parts.push_back(full(like.builder(), gap, 0, like.dtype()));
    parts.push_back(sumTerms(equals, like.dtype()));
    end = range.second;
  }
  return embed(join(parts, axis), axis, first, like.size(axis));
}

Vals mergePads(const Vals &terms) {
  int64_t axis = nodeOf(terms[0]).intAttribute("axis");
  Pieces pieces;
  for (Val term : terms) {
    int64_t start = nodeOf(term).intAttribute("start");
    pieces.insert({{start, start + term.input(0).extent(axis)}, term.input(0)});
  }
  Vals layers;
  for (int layer = 0; layer < MaxPadLayers && !pieces.empty(); ++layer)
    layers.push_back(takeLayer(pieces, terms[0], axis));
  for (const auto &[range, piece] : pieces)
    layers.push_back(embed(piece, axis, range.first, terms[0].size(axis)));
  return layers;
}

/// The index of a scatter without its repeats along the other axes, which make the gradient row-sparse.
Val compactIndex(Val scatter) {
  Val index = scatter.input(1);
  int64_t axis = nodeOf(scatter).intAttribute("axis");
  bool isRepeated = index.primitive() == Primitive::Expand && index.input(0).type().isStatic();
  if (!isRepeated)
    return index;
  Dims sizes = index.input(0).sizes();
  sizes[axis] = index.size(axis);
  return broadcastTo(index.input(0), sizes);
}

Vals mergeScatters(const Vals &terms) {
  int64_t axis = nodeOf(terms[0]).intAttribute("axis");
  Vals indices;
  for (Val term : terms)
    indices.push_back(compactIndex(term));
  Dims common(terms[0].rank(), Dim(1));
  for (Val index : indices)
    for (int64_t other : range(index.rank()))
      if (index.extent(other) != 1)
        common[other] = index.extent(other);
  for (Val &index : indices) {
    common[axis] = index.size(axis);
    index = broadcastTo(index, common);
  }
  Val index = concat(indices, axis);
  return {scatter(terms[0].input(0), index, concat(operandsAt(terms, 2), axis), axis, Combine::Add)};
}

/// A term as the node that computes it, beneath the linear nodes that only rearrange or round the result.
struct Term {
  explicit Term(Val whole) : whole(whole), core(whole) {
    auto isWrapper = [](Val x) {
      return llvm::is_contained({Primitive::Reshape, Primitive::Permute, Primitive::Convert}, x.primitive()) &&
             hasStaticOperands(x, 1) && isFloating(x.input(0).dtype());
    };
    for (; wrappers.size() < MaxWrappers && isWrapper(core); core = core.input(0))
      wrappers.push_back(core);
  }

  Val wrap(Val x) const {
    for (Val wrapper : llvm::reverse(wrappers))
      x = applyAlike(wrapper, {x});
    return x;
  }

  /// Equal for terms that can be merged; empty for one that cannot.
  std::string key() const {
    std::string text = keyOfCore();
    if (text.empty())
      return text;
    text += gradus::format("{0} {1}", nodeOf(core).kind(), core.type());
    for (Val wrapper : wrappers) {
      bool isPermute = wrapper.primitive() == Primitive::Permute;
      text +=
          gradus::format("{0}{1}", wrapper.type(), isPermute ? toString(nodeOf(wrapper).intsAttribute("order")) : "");
    }
    return text;
  }

  Val whole, core;
  Vals wrappers;

private:
  std::string keyOfCore() const {
    if (isZeroPad(core) && hasStaticOperands(core, 1) && nodeOf(core).intAttribute("step") == 1 &&
        product(core.input(0).type().sizes()) > 0)
      return std::to_string(nodeOf(core).intAttribute("axis"));
    if (isScatterIntoZeros(core) && hasStaticOperands(core, 3))
      return std::to_string(nodeOf(core).intAttribute("axis"));
    bool isSum = core.primitive() == Primitive::Reduce && combineOf(nodeOf(core)) == Combine::Add;
    if ((isSum || core.primitive() == Primitive::Contract) && hasStaticOperands(core, isSum ? 1 : 2))
      return gradus::format("{0}{1}{2}", toString(nodeOf(core).intsAttribute("axes")), core.input(0).type(),
                            nodeOf(core).inputs().back()->type);
    return {};
  }
};

Vals merge(const Vals &cores) {
  switch (cores[0].primitive()) {
  case Primitive::Pad: return mergePads(cores);
  case Primitive::Scatter: return mergeScatters(cores);
  default: return mergeReductions(cores);
  }
}

Vals mergeAlike(const Vals &terms) {
  Vals merged;
  llvm::MapVector<std::string, std::vector<Term>, std::map<std::string, unsigned>> groups;
  for (Val whole : terms) {
    Term term(whole);
    if (std::string key = term.key(); !key.empty())
      groups[key].push_back(term);
    else
      merged.push_back(whole);
  }
  for (const auto &[key, group] : groups) {
    Vals cores, wholes;
    for (const Term &term : group) {
      cores.push_back(term.core);
      wholes.push_back(term.whole);
    }
    if (Vals fewer = group.size() > 1 ? merge(cores) : cores; fewer.size() < cores.size()) {
      wholes.clear();
      for (Val core : fewer)
        wholes.push_back(group[0].wrap(core));
    }
    llvm::append_range(merged, wholes);
  }
  return merged;
}

/// A pad whose place only the run decides, as that of `x[i]` in a loop.
bool isMovingPad(Val x) { return isZeroPad(x) && nodeOf(x).attribute("start")->isNone(); }

/// Adds only the elements that `term` holds, so that `total` can be updated in place.
Val addSparse(Val total, Val term) {
  const Node &node = nodeOf(term);
  int64_t axis = node.intAttribute("axis");
  if (term.primitive() == Primitive::Scatter)
    return scatter(total, term.input(1), term.input(2), axis, Combine::Add);
  Val index = indicesAlong(term.input(0), axis) * node.intAttribute("step") + term.input(1).asNumber();
  return scatter(total, index, term.input(0), axis, Combine::Add);
}

} // namespace

Val sumTerms(const Vals &terms, DType dtype) {
  Vals merged = terms.size() == 1 ? terms : mergeAlike(terms), sparse;
  if (merged.size() == 1)
    return convert(merged[0], dtype);
  Val total;
  for (Val term : merged) {
    if (isScatterIntoZeros(term) || isMovingPad(term))
      sparse.push_back(term);
    else
      total = total ? total + widen(term) : widen(term);
  }
  for (Val term : sparse)
    total = total ? addSparse(total, term) : widen(term);
  return convert(total, dtype);
}

} // namespace gradus::differentiation
