#include "passes/kernels/Orientation.h"

#include "ir/Primitives.h"

#include "llvm/Support/MathExtras.h"

namespace gradus {

/// The axis that the views after a product make the last, which is what later row-major code runs along.
static int64_t lastAxisInUse(const Value &result) {
  const Value *value = &result;
  Ints own = rowMajorStrides(result.type.sizes());
  std::optional<Runs> runs = Runs(result.type.sizes(), own);
  while (runs && value->uses().size() == 1) {
    const Node &user = *value->uses()[0].user;
    if (user.primitive() == Primitive::Permute)
      runs = runs->permuted(value->type.sizes(), user.intsAttribute("order"));
    else if (user.primitive() != Primitive::Reshape && user.primitive() != Primitive::Convert)
      break;
    if (!user.output()->type.isStatic())
      break;
    value = user.output();
  }
  int64_t step = runs ? runs->leadingStrides({product(result.type.sizes())}).value_or(Ints{1}).front() : 1;
  for (auto [axis, size, stride] : llvm::enumerate(result.type.sizes(), own))
    if (size > 1 && stride == step)
      return axis;
  return -1;
}

int64_t chooseVectorAxis(const Node &product, const ProductOperand &a, const ProductOperand &b, int64_t wanted,
                         const Target &target) {
  const Type &type = product.output()->type;
  int64_t last = lastAxisInUse(*product.output()), best = -1;
  bool canPair = target.hasBFloat16Dot && product.input(0)->type.dtype() == DType::BFloat16;
  double bestScore = 0;
  for (auto [axis, size] : llvm::enumerate(type.sizes())) {
    if (size == 1)
      continue;
    // The share of the lanes that do work, less what loading costs, and more where the next kernel gains.
    double score = 1.0 * size / llvm::alignTo(size, target.lanes(type.dtype()));
    bool isShared = a.sizes[axis] > 1 && b.sizes[axis] > 1;
    for (const ProductOperand *operand : {&a, &b}) {
      bool isContiguous = operand->isFlexible || operand->strides[axis] == 1;
      if (operand->sizes[axis] > 1 && !isContiguous && !(operand->isWeight && !operand->isWindowed))
        score *= isShared ? 0.2 : operand->isWindowed ? 0.6 : 0.8;
    }
    score *= isShared && !b.isWeight ? 0.5 : isShared ? 0.8 : 1;
    score *= b.sizes[axis] > 1 && (b.isWeight || a.isWindowed) ? 1.6 : 1;
    // Windows along the lanes cannot be multiplied in pairs.
    score *= canPair && a.isWindowed && a.sizes[axis] > 1 && !isShared ? 0.7 : 1;
    score *= axis == wanted ? 10 : axis == last ? 1.3 : 1;
    if (score >= bestScore) {
      bestScore = score;
      best = axis;
    }
  }
  return best;
}

} // namespace gradus
