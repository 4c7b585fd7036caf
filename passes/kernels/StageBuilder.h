#pragma once

#include "passes/kernels/Stage.h"
#include "passes/kernels/Strides.h"

namespace gradus {

using LayoutLookup = function_ref<Layout(const Value &)>;

/// Builds a stage by asking for elements of a kernel's values: views become index arithmetic, elementwise nodes become
/// expressions, and what lies outside the kernel is loaded.
class StageBuilder {
public:
  /// Runs `describe` until it needs no division that splitting a loop would remove.
  static Stage build(const Node &kernel, LayoutLookup layoutOf, function_ref<void(StageBuilder &)> describe);

  Stage stage;

  /// New loops over `sizes`, added to `list`. All loops are made before any element is asked for.
  Indices loops(ArrayRef<int64_t> sizes, SmallVector<int> &list);
  /// The expression for an element, which is read only where the expression `mask` holds.
  int element(const Value &value, const Indices &at, int mask = -1);
  /// An index that the expression `source` gives, clamped to `range`.
  Index data(int source, Interval range);
  /// Makes `value` stand for a new accumulator wherever it is read.
  int accumulate(const Value &value, Accumulator accumulator);
  int convert(int expr, DType dtype);
  void store(const Value &output, const Indices &at, int expr);
  /// The same element's place after a reshape.
  Indices reshaped(const Indices &at, ArrayRef<int64_t> from, ArrayRef<int64_t> to);

private:
  /// Each axis's loop extents, outermost first.
  using Splits = std::vector<Ints>;
  struct Known {
    Indices at;
    int mask;
    int expr;
  };

  StageBuilder(const Node &kernel, LayoutLookup layoutOf, Splits &splits)
      : body(*kernel.blocks()[0]), layoutOf(layoutOf), splits(splits) {}

  int add(Expr expr);
  int constant(Scalar value, DType dtype);
  int apply(Primitive primitive, DType dtype, ArrayRef<int> operands);
  int both(int a, int b);
  int inside(const Index &index, int64_t limit);
  Index quotient(const Index &dividend, int64_t divisor);
  Index offsetOf(const Value &value, const Indices &at);
  void findOvershoot(Expr &load, const Value &value, const Indices &at) const;
  int slotFor(const Value &value, Index &offset, bool isWritten);
  int load(const Value &value, const Indices &at, int mask);
  int compute(const Node &node, Indices at, int mask);
  int padded(const Node &pad, Indices at, int mask);
  Index start(const Node &node, int64_t count, int64_t size);
  bool refineSplits();

  const Block &body;
  LayoutLookup layoutOf;
  Splits &splits;
  size_t nextAxis = 0;
  SmallVector<std::pair<size_t, size_t>> origins; ///< Each variable's place in `splits`.
  llvm::DenseMap<const Value *, SmallVector<Known, 1>> known;
  llvm::DenseMap<const Value *, int> accumulated;
};

} // namespace gradus
