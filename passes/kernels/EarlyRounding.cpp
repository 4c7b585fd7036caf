#include "passes/kernels/EarlyRounding.h"

#include "ir/Primitives.h"
#include "passes/Rewrite.h"
#include "passes/Simplify.h"
#include "passes/kernels/NodeKinds.h"

namespace gradus {

static bool rounds(const Node &node) {
  return node.primitive() == Primitive::Convert && isCompilable(node) && node.input(0)->type.dtype() == DType::Float &&
         isLowPrecision(node.output()->type.dtype());
}

static std::optional<Val> roundBeforePermuting(Val y) {
  if (!rounds(*y.value()->node()) || y.input(0).primitive() != Primitive::Permute)
    return std::nullopt;
  Val permuted = y.input(0), x = permuted.input(0);
  auto roundsAlike = [&](Use use) { return rounds(*use.user) && use.user->output()->type.dtype() == y.dtype(); };
  if (!x.value()->node() || llvm::none_of(x.value()->uses(), roundsAlike))
    return std::nullopt;
  return permute(convert(x, y.dtype()), permuted.value()->node()->intsAttribute("order"));
}

static std::optional<Val> roundParts(Val y) {
  if (!rounds(*y.value()->node()) || y.input(0).primitive() != Primitive::Concat ||
      y.input(0).value()->uses().size() > 1)
    return std::nullopt;
  const Node &whole = *y.input(0).value()->node();
  Vals parts = valsOf(y.builder(), whole.inputs());
  for (Val &part : parts)
    part = convert(part, y.dtype());
  return concat(parts, whole.intAttribute("axis"));
}

void roundEarly(Graph &graph) {
  for (const RewriteRule &rule : {RewriteRule(roundBeforePermuting), RewriteRule(roundParts)})
    if (rewrite(graph.body(), {rule}))
      throwIf(simplify(graph));
}

} // namespace gradus
