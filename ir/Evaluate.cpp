#include "ir/evaluate/Kernels.h"

namespace gradus {

Tensor reference::allocate(const Node &node, DType dtype, ArrayRef<int64_t> sizes) {
  if (!checkedProduct(sizes))
    failAt(node, "a tensor cannot have the sizes {0}", toString(sizes));
  return {dtype, sizes};
}

static Tensor runKernel(const Node &node, llvm::MutableArrayRef<Tensor> operands) {
  using namespace reference;
  if (isElementwise(node.primitive()))
    return evaluateElementwise(node, operands);
  switch (node.primitive()) {
  case Primitive::Constant: return *node.output()->constantTensor();
  case Primitive::Gather: return evaluateGather(node, operands);
  case Primitive::Scatter: return evaluateScatter(node, operands);
  case Primitive::Reduce: return evaluateReduce(node, operands);
  case Primitive::Scan: return evaluateScan(node, operands);
  case Primitive::Argsort: return evaluateArgsort(node, operands);
  case Primitive::Contract: return evaluateContract(node, operands);
  default: return evaluateMovement(node, operands);
  }
}

Tensor evaluate(const Node &node, llvm::MutableArrayRef<Tensor> operands) {
  try {
    return runKernel(node, operands);
  } catch (const Diagnostic &failure) {
    // A lack of memory knows no place.
    if (const Diagnostic::Message &message = failure.messages().front(); message.file.empty())
      throw Diagnostic(node.location, message.text);
    throw;
  }
}

Diagnostic failedCheck(const Node &check, Scalar offender) {
  return failedCheck(check.location, check.stringAttribute("message").str(), offender);
}

Diagnostic failedCheck(Location location, std::string message, Scalar offender) {
  if (size_t place = message.find("{}"); place != std::string::npos)
    message.replace(place, 2, format("{0}", offender));
  return {location, message};
}

} // namespace gradus
