#pragma once

#include "test/passes/FiniteDifferences.h"

#include <gtest/gtest.h>

namespace gradus {

using Doubles = std::vector<double>;

/// Applies operators to tensors that are graph inputs, so that nothing is folded, and runs the result.
class Calculator : public testing::Test {
protected:
  Calculator();

  /// A vector, unless `sizes` says otherwise.
  Val tensor(const Doubles &values, DType dtype = DType::Float, const std::optional<Ints> &sizes = std::nullopt);
  Val call(StringRef name, ArrayRef<Arg> args) { return builder.call("aten::" + name.str(), args); }
  Vals callForSeveral(StringRef name, ArrayRef<Arg> args) { return builder.apply("aten::" + name.str(), args).vals(); }

  Tensor run(Val result);
  Doubles valuesOf(Val result);
  /// The gradient of the sum of `result`, in a tensor that `tensor` gave.
  Doubles gradientOf(Val result, Val input);

  TestProgram program;
  Builder &builder = program.builder;
  /// Counts up with each draw, which is the least that keys can differ by.
  int64_t randomKey = 0;
};

} // namespace gradus
