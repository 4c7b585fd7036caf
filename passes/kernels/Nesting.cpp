#include "passes/kernels/Nesting.h"

namespace gradus {

/// Follows reshapes and permutations back to the kernel's result under a part, and gives that result's strides.
static std::optional<NestedPart> traceBack(const Value *part, const Block &kernelBody, ArrayRef<int64_t> strides) {
  std::optional<Runs> runs = Runs(part->type.sizes(), strides);
  for (; runs && part->block() == &kernelBody; part = part->node()->input(0)) {
    if (part->primitive() == Primitive::Permute)
      runs = runs->permuted(part->type.sizes(), inverseOrder(part->node()->intsAttribute("order")));
    else if (part->primitive() != Primitive::Reshape)
      return std::nullopt;
  }
  if (!runs || part->block() != kernelBody.parent()->parent())
    return std::nullopt;
  ArrayRef<int64_t> sizes = part->type.sizes();
  std::optional<Ints> own = runs->leadingStrides(sizes);
  if (!own || Runs(sizes, *own) != *runs || innermostAxis(sizes, *own) != innermostAxis(sizes, stridesOf(*part)) ||
      !llvm::is_contained(*own, 1))
    return std::nullopt;
  return NestedPart{part, {*own}};
}

SmallVector<NestedPart> findNestedParts(const Node &kernel, const Layout &whole, bool isResult) {
  const Block &body = *kernel.blocks()[0];
  const Node &concat = body.nodes().back();
  if (concat.primitive() == Primitive::Copy && isResult) {
    std::optional<NestedPart> source = traceBack(concat.input(0), body, whole.strides);
    return source ? SmallVector<NestedPart>{*source} : SmallVector<NestedPart>();
  }
  if (concat.primitive() != Primitive::Concat || whole.block)
    return {};
  ArrayRef<int64_t> sizes = concat.output()->type.sizes();
  int64_t axis = concat.intAttribute("axis"), start = 0;
  // Parts that follow each other along the outermost axis would no longer divide among threads as their rows do.
  if (sizes[axis] * whole.strides[axis] == whole.span(sizes))
    return {};
  SmallVector<NestedPart> parts;
  for (const Value *input : concat.inputs()) {
    if (std::optional<NestedPart> nested = traceBack(input, body, whole.strides)) {
      nested->layout.offset = whole.offset + start * whole.strides[axis];
      nested->layout.enclosingSpan = whole.span(sizes);
      parts.push_back(std::move(*nested));
    }
    start += input->type.sizes()[axis];
  }
  return parts;
}

} // namespace gradus
