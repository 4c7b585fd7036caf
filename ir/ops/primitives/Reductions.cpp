#include "ir/ops/primitives/ShapeRules.h"

namespace gradus {
namespace {

Type reduced(Val x, DType dtype, Ints sizes, const Ints &axes) {
  for (auto [position, axis] : llvm::enumerate(axes)) {
    requireAxis(x, axis);
    if (position && axis <= axes[position - 1])
      fail(x, "the axes {0} must be in ascending order", toString(axes));
    sizes[axis] = 1;
  }
  return Type::tensor(dtype, sizes);
}

void requireAssociative(Val x, StringRef combine) {
  if (parseCombine(x, combine) == Combine::Set)
    fail(x, "combine must be add, mul, max or min");
}

Val reduceGradient(Val g, Val y, Val x, const Ints &axes, StringRef name) {
  Combine combine = parseCombine(x, name);
  if (combine == Combine::Add)
    return broadcastTo(g, x.sizes());
  if (combine == Combine::Mul) {
    // The product of the others, without dividing by a zero.
    Val isZero = x == 0, nonzero = where(isZero, 1, widen(x)), zero = convert(isZero, DType::Long);
    Val others = reduce(nonzero, axes, Combine::Mul) / nonzero;
    return where(sum(zero, axes) == zero, others, 0) * g;
  }
  Val equal = x == y;
  Val chosen = convert(equal | isNaN(x), computeType(x.dtype()));
  return g / sum(chosen, axes) * chosen;
}

Val reversed(Val x, int64_t axis) { return slice(x, axis, x.size(axis) - 1, x.size(axis), -1); }

/// The axes over which the gradient of `own` is a sum: those along which it was broadcast against `other`.
Ints broadcastAxes(Val own, Val other) {
  Ints axes = range(own.rank());
  llvm::erase_if(axes, [&](int64_t axis) { return own.size(axis) != 1 || other.size(axis) == 1; });
  return axes;
}

} // namespace

void defineReductionPrimitives(OpSet &ops) {
  ops.primitive(Primitive::Reduce, "gradus::reduce(Tensor x, *, int[] axes, str combine) -> Tensor")
      .doc("Combines the elements along `axes`, which keep size 1. Equal extremes share the gradient.")
      .shape([](Val x, const Ints &axes, StringRef combine) {
        requireAssociative(x, combine);
        return reduced(x, x.dtype(), Ints(x.type().sizes()), axes);
      })
      .grad("x", reduceGradient);
  ops.primitive(Primitive::Scan, "gradus::scan(Tensor x, *, int axis, str combine) -> Tensor")
      .doc("Each element combined with all before it along `axis`.")
      .shape([](Val x, int64_t axis, StringRef combine) {
        requireAxis(x, axis);
        requireAssociative(x, combine);
        return x.type();
      })
      .grad("x", [](Val g, Val, Val, int64_t axis, StringRef combine) {
        if (parseCombine(g, combine) != Combine::Add)
          fail(g, "a scan by {0} has no gradient", combine);
        return reversed(scan(reversed(g, axis), axis, Combine::Add), axis);
      });
  ops.primitive(Primitive::Argsort, "gradus::argsort(Tensor x, *, int axis, bool descending) -> Tensor")
      .doc("The stable order along `axis`, as `Long`. NaN is the greatest.")
      .differentiability(Differentiability::NotNeeded)
      .shape([](Val x, int64_t axis, bool) {
        requireAxis(x, axis);
        return Type::tensor(DType::Long, x.type().sizes());
      });
  ops.primitive(Primitive::Contract, "gradus::contract(Tensor a, Tensor b, *, int[] axes) -> Tensor")
      .doc("The sum of `a * b` along `axes`, which keep size 1. A size of 1 broadcasts. 16-bit floats give `Float`.")
      .shape([](Val a, Val b, const Ints &axes) {
        requireDType(b, a.dtype());
        Ints sizes(a.type().sizes());
        bool fits = a.rank() == b.rank();
        for (auto [size, other] : llvm::zip(sizes, b.type().sizes())) {
          if (size == 1 || (size == Dynamic && other != 1))
            size = other;
          fits &= other == 1 || other == Dynamic || other == size;
        }
        if (!fits)
          fail(a, "the shapes {0} and {1} cannot be multiplied", toString(a.sizes()), toString(b.sizes()));
        Type type = reduced(a, computeType(a.dtype()), sizes, axes);
        Ints summed;
        for (int64_t axis : axes)
          summed.push_back(sizes[axis] == Dynamic ? 1 : sizes[axis]);
        if (!checkedProduct(summed))
          fail(a, "each sum over the axes {0} of {1} has more than 2^48 terms", toString(axes), toString(sizes));
        return type;
      })
      .grad("a", [](Val g, Val, Val a,
                    Val b) { return broadcastTo(contract(convert(g, a.dtype()), b, broadcastAxes(a, b)), a.sizes()); })
      .grad("b", [](Val g, Val, Val a, Val b) {
        return broadcastTo(contract(a, convert(g, a.dtype()), broadcastAxes(b, a)), b.sizes());
      });
}

} // namespace gradus
