#include "ir/ops/SizeChecks.h"
#include "ir/ops/nn/Layers.h"

#include "llvm/ADT/StringExtras.h"

namespace gradus {
namespace {

/// A letter's code, or for an axis under the ellipsis its place from the ellipsis's end: -1, -2, ...
using Label = int64_t;

/// A tensor with a label for each axis.
struct Term {
  Val value;
  Ints labels;

  bool has(Label label) const { return llvm::is_contained(labels, label); }
  int64_t axisOf(Label label) const { return llvm::find(labels, label) - labels.begin(); }
};

std::string spell(Label label) { return label < 0 ? "..." : std::string(1, static_cast<char>(label)); }

Ints parseLabels(const Builder &builder, StringRef subscripts, int64_t ellipsisRank) {
  Ints labels;
  bool sawEllipsis = false;
  for (StringRef rest = subscripts; !rest.empty();) {
    if (!sawEllipsis && rest.consume_front("...")) {
      sawEllipsis = true;
      labels.append(axesBetween(-ellipsisRank, 0));
    } else if (llvm::isAlpha(rest.front())) {
      labels.push_back(rest.front());
      rest = rest.drop_front();
    } else {
      fail(builder, "the subscripts '{0}' may hold only letters and one '...'", subscripts);
    }
  }
  return labels;
}

/// Labels an operand, and takes the diagonal where a label repeats.
Term parseTerm(Val x, StringRef subscripts) {
  Term term{x, parseLabels(x.builder(), subscripts, x.rank() - llvm::count_if(subscripts, llvm::isAlpha))};
  if (term.labels.size() != x.rank())
    fail(x, "the subscripts '{0}' do not fit {1}, which has rank {2}", subscripts, x, x.rank());
  for (int64_t axis = 0; axis < term.labels.size(); ++axis) {
    Label label = term.labels[axis];
    int64_t first = term.axisOf(label);
    if (first == axis)
      continue;
    if (mismatched(term.value.size(first), term.value.size(axis)))
      fail(x, "the subscript {0} repeats in '{1}', but {2} has sizes {3}", spell(label), subscripts, x,
           toString(x.sizes()));
    term.value = moveAxis(x.builder().call("aten::diagonal", {term.value, 0, first, axis}), -1, first);
    term.labels.erase(term.labels.begin() + axis--);
  }
  return term;
}

/// The term's tensor with an axis for each of `labels`, of size 1 where it lacks the label.
Val align(const Term &term, ArrayRef<Label> labels) {
  Ints order;
  Dims sizes;
  for (Label label : labels) {
    sizes.push_back(term.has(label) ? term.value.size(term.axisOf(label)) : Dim(1));
    if (term.has(label))
      order.push_back(term.axisOf(label));
  }
  return reshape(permute(term.value, order), sizes);
}

using LabelTest = function_ref<bool(Label)>;

/// Removes from `labels` those that are not needed, and gives their axes.
Ints dropUnneeded(Ints &labels, LabelTest isNeeded) {
  Ints axes = range(labels.size());
  llvm::erase_if(axes, [&](int64_t axis) { return isNeeded(labels[axis]); });
  llvm::erase_if(labels, [&](Label label) { return !isNeeded(label); });
  return axes;
}

Term sumOut(Term term, LabelTest isNeeded) {
  Ints axes = dropUnneeded(term.labels, isNeeded);
  return {squeeze(sum(term.value, axes), axes), term.labels};
}

Term multiply(Term a, Term b, LabelTest isNeededLater) {
  a = sumOut(a, [&](Label label) { return isNeededLater(label) || b.has(label); });
  b = sumOut(b, [&](Label label) { return isNeededLater(label) || a.has(label); });
  Ints labels = a.labels;
  for (auto [axis, label] : llvm::enumerate(b.labels)) {
    if (!a.has(label)) {
      labels.push_back(label);
      continue;
    }
    Dim left = a.value.size(a.axisOf(label)), right = b.value.size(axis);
    if (differ(left, right) && left != 1 && right != 1)
      fail(a.value, "the subscript {0} has size {1} in one operand and {2} in another", spell(label), left, right);
  }
  Val left = align(a, labels), right = align(b, labels);
  Ints axes = dropUnneeded(labels, isNeededLater);
  return {axes.empty() ? left * right : convert(squeeze(contract(left, right, axes), axes), left.dtype()), labels};
}

Val einsum(Builder &builder, StringRef text, Vals operands) {
  std::string equation = text.str();
  llvm::erase(equation, ' ');
  auto [inputs, output] = StringRef(equation).split("->");
  SmallVector<StringRef> subscripts;
  inputs.split(subscripts, ',');
  if (subscripts.size() != operands.size())
    fail(builder, "the equation '{0}' has {1} operands, but {2} are given", text, subscripts.size(), operands.size());

  DType dtype = typeIn(Domain::Numeric, resultType(operands), builder);
  std::vector<Term> terms;
  llvm::DenseMap<Label, size_t> lastUse;
  int64_t ellipsisRank = 0;
  for (auto [index, operand] : llvm::enumerate(operands)) {
    terms.push_back(parseTerm(convert(operand, dtype), subscripts[index]));
    for (Label label : terms.back().labels) {
      lastUse[label] = index;
      ellipsisRank = std::max(ellipsisRank, -label);
    }
  }

  Ints result = parseLabels(builder, inputs.size() == equation.size() ? "..." : output, ellipsisRank);
  if (inputs.size() == equation.size())
    for (char letter = 'A'; letter <= 'z'; ++letter)
      if (inputs.count(letter) == 1)
        result.push_back(letter);
  for (Label label : result)
    if (!lastUse.contains(label) || llvm::count(result, label) > 1)
      fail(builder, "in '{0}' the result's subscript {1} repeats, or is in no operand", text, spell(label));

  auto isInResult = [&](Label label) { return llvm::is_contained(result, label); };
  Term total = terms.front();
  for (size_t index = 1; index < terms.size(); ++index)
    total = multiply(total, terms[index], [&](Label label) { return isInResult(label) || lastUse[label] > index; });
  return align(sumOut(total, isInResult), result);
}

} // namespace

void defineEinsum(OpSet &ops) {
  ops.composite("aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor")
      .doc("Sums products as `equation` says, taking the operands from left to right.")
      .autocast(Autocast::Lower)
      .body(einsum);
  ops.composite("aten::einsum.sublist(Tensor a, ...) -> Tensor")
      .doc("The same, with a list of numbers for the subscripts after each operand, and perhaps one for the result.")
      .autocast(Autocast::Lower);
}

} // namespace gradus
